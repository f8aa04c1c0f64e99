# shellcheck shell=bash
# The shell in which a page's examples run. BINARY is the one under test, and SCRATCH a folder for its logs.
set -euo pipefail
shopt -s inherit_errexit

ip link set lo up
# The addresses that the pages give to the reader's machines.
ip address add 10.0.0.1/8 dev lo

curl() {
    local answer status=0
    answer=$(command curl --silent --show-error --fail-with-body "$@") || status=$?
    printf '%s\n' "$answer"
    # A bulk answers 200 even if an item fails.
    [[ $status == 0 && ! $answer =~ \"errors\":\ ?true ]]
}

shardfold() {
    case $1 in
    serve) replace_node ' serving ' "$@" ;;
    demo) replace_node 'until Ctrl-C' "$@" --logs 2000 ;;
    *) "$BINARY" "$@" ;;
    esac
}

# replace_node TEXT ARGUMENT...: as a reader would in another terminal. Returns once the new node has printed TEXT.
replace_node() {
    local log=$SCRATCH/node.log
    if [[ -v running_node ]]; then
        kill "$running_node"
        wait "$running_node"
    fi
    : >"$log"
    "$BINARY" "${@:2}" >>"$log" 2>&1 &
    running_node=$!
    until [[ $(<"$log") == *"$1"* ]]; do
        kill -0 "$running_node" || { cat "$log" && return 1; }
        sleep 0.02
    done
    cat "$log"
}

shardfold serve --data "$SCRATCH/data"
