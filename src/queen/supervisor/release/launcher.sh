#!/bin/sh
# Checks the installed files against their receipt, then becomes the master.
# The checks run in a subshell, so that no variable or directory of theirs reaches the workers.

# As the master answers them. With no trap, PID 1 would not get these at all.
trap 'exit 0' TERM INT QUIT
# Ignored, because that outlasts the exec: a reload cannot kill a master that has no handler yet.
trap '' HUP

refuse() {
  printf 'queen-supervisor: %s\n' "$1" >&2
  exit 1
}

damaged() {
  refuse "$PWD/$1 $2: run queen-install again"
}

# By its physical path, so that an upgrade from here on cannot change what is checked and run.
enter_version() {
  launcher=$1
  case $launcher in /*) ;; *) launcher=./$launcher ;; esac
  while [ -L "$launcher" ]; do
    link=$(readlink "$launcher") || refuse "cannot follow the symlink $launcher"
    case $link in /*) launcher=$link ;; *) launcher=${launcher%/*}/$link ;; esac
  done
  cd -P "${launcher%/*}/.." || refuse "cannot enter the directory of $launcher"
}

# Prints as sha256sum does. OpenSSL comes first because it uses the processor's SHA instructions.
sha256() {
  if sums=$(openssl dgst -sha256 -r "$@" 2>/dev/null); then
    printf '%s\n' "$sums" | tr '*' ' '
  else
    sha256sum -- "$@"
  fi
}

check_readable() {
  [ -e "$1" ] || damaged "$1" "is missing"
  [ -f "$1" ] || damaged "$1" "is not a plain file"
  [ -r "$1" ] || damaged "$1" "cannot be read"
}

# Sets $files, the paths between spaces, and $expected, their hashes as sha256sum prints them.
read_receipt() {
  check_readable receipt
  check_readable receipt.sha256
  read -r format <receipt
  [ "$format" = "queen-supervisor-receipt 1" ] || damaged receipt "is not a receipt of format 1"
  sum=$(sha256 receipt 2>/dev/null) || refuse "cannot check the installation without openssl or sha256sum"
  [ "$sum" = "$(cat receipt.sha256)" ] || damaged receipt "does not match receipt.sha256"
  files=' ' expected=''
  while read -r key digest file; do
    [ "$key" = file ] || continue
    check_readable "$file"
    files="$files$file " expected="$expected$digest  $file$newline"
  done <receipt
}

# The bundle would load a library or a module that had been put beside its own.
check_nothing_added() {
  for entry in "$1"* "$1".[!.]* "$1"..?*; do
    if [ -L "$entry" ]; then
      case $entry in bin/queen-ctl | bin/queen-install) ;; *) damaged "$entry" "is a symlink" ;; esac
    elif [ -d "$entry" ]; then
      check_nothing_added "$entry/"
    elif [ -e "$entry" ]; then
      case " receipt receipt.sha256$files" in
        *" $entry "*) ;;
        *) damaged "$entry" "is not in the receipt" ;;
      esac
    fi
  done
}

check_hashes() {
  # shellcheck disable=SC2086 # the installer admits no name with a space or a wildcard
  actual=$(sha256 $files)$newline
  IFS=$newline
  for line in $expected; do
    case $actual in *"$line$newline"*) ;; *) damaged "${line#*  }" "does not match its receipt" ;; esac
  done
}

check_commands() {
  [ -x libexec/queen-supervisor ] || damaged libexec/queen-supervisor "is not executable"
  for name in queen-ctl queen-install; do
    # shellcheck disable=SC3013 # dash, bash and BusyBox all have -ef
    [ "bin/$name" -ef "libexec/$name" ] || damaged "bin/$name" "is not a link to libexec/$name"
  done
}

verified_master() {
  PATH=/usr/bin:/bin:$PATH
  newline='
'
  enter_version "$1"
  read_receipt
  check_nothing_added ""
  check_hashes
  check_commands
  printf '%s\n' "$PWD/libexec/queen-supervisor"
}

# An argument, not a variable: one of the same name may be exported.
set -- "$(verified_master "$0")" "$@"
[ -n "$1" ] || exit 1
exec "$@"
