# shellcheck shell=bash
# Sourced by scripts/test and .ci/run: runs named steps, carries on after a failure, and adds up
# the tests that the steps report. A step that reports no count is one test.

passed=0
failed=0
failed_steps=()
step_log=$(mktemp)
trap 'rm -f "$step_log"' EXIT

# step NAME COMMAND...: returns COMMAND's status.
step() {
    local name=$1 started=$SECONDS status good bad
    shift
    printf '\n== %s\n' "$name"
    "$@" 2>&1 | tee "$step_log"
    status=${PIPESTATUS[0]}
    read -r good bad < <(awk '
        /^test result: / { good += $4; bad += $6 }
        /^Ran [0-9]+ tests? in / { good += $2 }
        /^(FAIL|ERROR): test/ { good--; bad++ }
        /^[0-9]+ passed, [0-9]+ failed$/ { good = $1; bad = $3 }
        END { print good + 0, bad + 0 }' "$step_log")
    if ((status != 0)); then
        failed_steps+=("$name")
        ((bad > 0)) || bad=1
    elif ((good == 0)); then
        good=1
    fi
    passed=$((passed + good))
    failed=$((failed + bad))
    echo "== $name took $((SECONDS - started)) s"
    return "$status"
}

# Prints the totals as the last line, and exits.
finish() {
    echo
    ((${#failed_steps[@]} == 0)) || printf 'Failed: %s\n' "${failed_steps[@]}"
    echo "$passed passed, $failed failed"
    exit $((failed > 0))
}
