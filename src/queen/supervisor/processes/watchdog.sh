# Follows the master's process groups on stdin. When stdin ends the master is gone, however it went:
# workers get SIGTERM at once, and what is left of their groups gets SIGKILL after the grace.
trap '' HUP INT QUIT TERM PIPE
exec 2>/dev/null

# At the process limit a failed fork would end the shell, so all that forks goes through here.
try() { command eval "$1"; }
pause() { try 'sleep 0.1 || sleep 1'; }

# One variable for each group keeps a change cheap however many there are. `ids` is tidied only now and then.
tidy() {
  before=$ids ids= workers= servers= forgotten=0
  for id in $before; do
    eval "kind=\$kind_$id"
    case $kind in
      worker) workers="$workers $id" ;;
      server) servers="$servers $id" ;;
      *) unset "kind_$id" ;;
    esac
  done
  ids=$workers$servers
}

# The groups that are older than this shell come in its environment, as `known`, `kind_ID` and `tagged_ID`.
ids=$known starting= timer= forgotten=0
while read -r verb id rest; do
  case $verb in
    worker | server)
      eval "kind=\$kind_$id kind_$id=$verb"
      [ -n "$kind" ] || ids="$ids $id"
      starting=
      ;;
    tagged) eval "tagged_$id=1" ;;
    forget)
      eval "kind_$id=gone"
      unset "tagged_$id"
      [ $((forgotten += 1)) -lt 4096 ] || tidy
      ;;
    starting) starting=$id ;;
    grace) grace=$id ;;
  esac
done

tidy
for id in $workers; do kill -s TERM "$id"; done

# The master may not have lived to tell us of a worker. Linux lets us find it: a spawned one by a unique
# value in its environment, a forked one among its server's children.
adopt() {
  eval "kind=\$kind_$1"
  if [ -z "$kind" ] && kill -s 0 -- "-$1"; then
    kill -s TERM "$1"
    eval "kind_$1=worker"
    workers="$workers $1"
  fi
}
adopt_forked() {
  for server in $servers; do
    children=
    read -r children <"/proc/$server/task/$server/children"
    for child in $children; do adopt "$child"; done
  done
}
if [ -n "$starting" ]; then
  pause
  try 'files=$(grep -laF -e "$starting" /proc/[0-9]*/environ)'
  for file in $files; do file=${file#/proc/}; adopt "${file%/environ}"; done
fi

# Nobody reads tagged output any more, and a full pipe would block the job in hand.
for id in $ids; do eval "[ -z \"\$tagged_$id\" ]" || try 'cat "/proc/$id/fd/1" &'; done

wait_for_workers() {
  while [ -n "$workers" ]; do
    [ -n "$timer" ] || try 'sleep "$grace" & timer=$!'
    [ -z "$timer" ] || kill -s 0 "$timer" || return
    pause
    # An empty group's id may be reused, so it is forgotten at once.
    before=$workers workers=
    for id in $before; do kill -s 0 -- "-$id" && workers="$workers $id"; done
    adopt_forked
  done
}
wait_for_workers
if [ -n "$servers" ]; then
  # A server may still have requests to read, so it is stopped before its children are counted.
  for id in $servers; do kill -s STOP "$id"; done
  pause
  adopt_forked
  for id in $servers; do kill -s KILL -- "-$id"; done
  servers=
  wait_for_workers
fi
for id in $workers; do kill -s KILL -- "-$id"; done
[ -z "$timer" ] || kill -s KILL "$timer"
exit 0
