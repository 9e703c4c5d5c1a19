# shellcheck shell=bash disable=SC2034
# What the scripts in this folder share. They source it from the project's root.

root=$PWD
version=$(sed -n 's|^  <version>\(.*\)</version>|\1|p' pom.xml)
# These programs are short, so they finish sooner without the optimizing compiler.
quick=(-XX:TieredStopAtLevel=1 -XX:+UseSerialGC)
unset JAVA_OPTS JAVA_TOOL_OPTIONS JDK_JAVA_OPTIONS PYTHONPATH TENSORFERRY_SECRET

work=$(mktemp -d)
log=$work/log
trap 'jobs -pr | xargs -r kill 2>/dev/null || true; wait; rm -rf "$work"' EXIT

die() { echo "${0##*/}: $*" >&2; exit 1; }

# Keeps a command's output in $log, and shows it only on a failure, after what the listeners printed.
run() {
  timeout 600 "$@" >"$log" 2>&1 </dev/null && return
  find "$work" -maxdepth 1 -name 'listener.*' -exec cat {} + >&2
  cat "$log" >&2
  die "failed: $*"
}

expect() { grep -qF -- "$1" "${2-$log}" || { cat "${2-$log}" >&2; die "expected to see: $1"; }; }

# Starts a listener in the background, and sets $endpoint, $listener and $listener_log.
listen() {
  listener_log=$(mktemp "$work/listener.XXXXXX")
  timeout 600 "$@" >>"$listener_log" 2>&1 </dev/null &
  listener=$!
  until endpoint=$(grep -om1 '^listening on .*' "$listener_log"); do
    kill -0 "$listener" 2>/dev/null || { cat "$listener_log" >&2; die "did not listen: $*"; }
    sleep 0.05
  done
  endpoint=${endpoint##* }
}

await_listener() { wait "$listener" || { cat "$listener_log" >&2; die "the listener failed"; }; }

require_build() { [[ -f tests/target/classpath ]] || die "nothing is built; run: mvn package -DskipTests"; }
