# shellcheck shell=bash
# Runs stages on two lanes, each of which takes the next stage when it is free. The stage `a-b` is
# the function `stage_a_b`. Its output is shown in one piece when it ends, and its failure stops
# only the stages that need it. Scripts source this file from the project's root.

# Not under /tmp, which the Soft-RoCE guest hides.
work=$(mktemp -d /var/tmp/tensorferry-ci.XXXXXX)
lanes=()
# Lanes may download the same file at once, which Maven survives only if each has its own partial one.
export MAVEN_OPTS="${MAVEN_OPTS-} -Daether.connector.resumeDownloads=false"
# Without job control, all that runs in a lane would ignore SIGINT, which some tests send.
set -m

# Copies the working tree and its history to $work/$1, and goes there: two builds cannot share a folder.
enter_copy() {
  git clone -q --shared --no-checkout . "$work/$1"
  git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$work/$1"
  cd "$work/$1" && git reset -q
}

# Waits for other stages, and fails if one of them has.
needs() {
  local name
  for name; do
    until [[ -s $work/$name.status ]]; do sleep 0.2; done
    [[ $(<"$work/$name.status") == passed ]] || { echo "This needs the stage $name, which failed."; exit 1; }
  done
}

run_stage() {
  local name=$1 status=passed TIMEFORMAT='%0R %0U %0S' wall user system
  flock "$work/summary" echo "=== $name starts at $SECONDS s"
  # Not with `||`, which would turn off `set -e` for the whole stage.
  set +e
  { time { (set -e; "stage_${name//-/_}") >"$work/$name.log" 2>&1 </dev/null; }; } 2>"$work/$name.time"
  # shellcheck disable=SC2181
  (($? == 0)) || status=FAILED
  set -e
  echo "$status" >"$work/$name.status"
  read -r wall user system < <(tail -n 1 "$work/$name.time")
  {
    flock 9
    printf '%6d %6d  %s  %s\n' "$wall" $((user + system)) "$status" "$name" >&9
    printf '=== %s %s after %d s\n' "$name" "$status" "$wall"
    cat "$work/$name.log"
  } 9>>"$work/summary"
}

run_lane() {
  local name
  for name; do
    if mkdir "$work/$name.taken" 2>/dev/null; then run_stage "$name"; fi
  done
}

# Runs the stages, starting them in this order, and fails unless each one passed.
run_stages() {
  local name failed=()
  trap 'kill -- "${lanes[@]/#/-}" 2>/dev/null; wait; rm -rf "$work"; exit 130' INT TERM
  run_lane "$@" &
  lanes+=("$!")
  run_lane "$@" &
  lanes+=("$!")
  wait
  printf '=== Seconds\n  wall    CPU\n%s\n%6d         in all\n' "$(<"$work/summary")" "$SECONDS"
  for name; do
    grep -qsx passed "$work/$name.status" || failed+=("$name")
  done
  ((${#failed[@]} == 0)) || { echo "=== Failed: ${failed[*]}. The logs are in $work." >&2; exit 1; }
  rm -rf "$work"
}

stage_lint() {
  enter_copy lint
  mvn -B -ntp -Plint --fail-at-end compile
}
