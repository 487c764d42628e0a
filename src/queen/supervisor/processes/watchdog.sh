# Follows the master's process groups on stdin. When stdin ends the master is gone, however it went:
# workers get SIGTERM at once, and what is left of their groups gets SIGKILL after the grace.
trap '' HUP INT QUIT TERM PIPE

# One variable for each group keeps a change cheap however many there are.
while read -r verb id rest; do
  case $verb in
    worker | server) eval "${verb}_$id=1"; starting= ;;
    tagged) eval "tagged_$id=1" ;;
    forget) unset "worker_$id" "server_$id" "tagged_$id" ;;
    starting) starting=$id ;;
    grace) grace=$id ;;
  esac
done

listed() {
  set | while IFS='=' read -r name rest; do
    case $name in "$1"_[0-9]*) echo "${name#*_}" ;; esac
  done
}
pause() { sleep 0.1 2>/dev/null || sleep 1; }

workers=$(listed worker)
servers=$(listed server)
for id in $workers; do kill -s TERM "$id" 2>/dev/null; done

# The master may have died between starting a process and telling us. Linux lets us find it:
# a spawned one by a unique value in its environment, a forked one among its server's children.
if [ -n "$starting$servers" ]; then
  pause
  files=$([ -n "$starting" ] && grep -laF -e "$starting" /proc/[0-9]*/environ 2>/dev/null)
  found=$(for file in $files; do file=${file#/proc/}; echo "${file%/environ}"; done)
  for id in $servers; do found="$found $(cat "/proc/$id/task/$id/children" 2>/dev/null)"; done
  for id in $found; do
    eval "known=\$worker_$id\$server_$id"
    if [ -z "$known" ] && kill -s 0 -- "-$id" 2>/dev/null; then
      kill -s TERM "$id" 2>/dev/null
      workers="$workers $id"
    fi
  done
fi

# Nobody reads tagged output any more, and a full pipe would block the job in hand.
for id in $(listed tagged); do cat "/proc/$id/fd/1" 2>/dev/null & done

if [ -n "$workers" ]; then
  sleep "$grace" &
  timer=$!
  while [ -n "$workers" ] && kill -s 0 "$timer" 2>/dev/null; do
    pause
    # An empty group's id may be reused, so it is forgotten at once.
    workers=$(for id in $workers; do kill -s 0 -- "-$id" 2>/dev/null && echo "$id"; done)
  done
  kill -s KILL "$timer" 2>/dev/null
fi
for id in $workers $servers; do kill -s KILL -- "-$id" 2>/dev/null; done
exit 0
