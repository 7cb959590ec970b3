# shellcheck shell=bash
# Times calls into the file `times`. A wrong status or a failed command ends the run.
# In a call's arguments, ROUND stands for the round's number, so that writes do not repeat.

label='' rounds=7

record() {
    printf '%s\t%s\t%s\t%s\n' "$label$1" "$2" "$3" "${4:-}" | tee -a times
}
record call "first, ms" "median, ms" "peak, MiB"

# Takes a name, and a function with its arguments that sets $seconds.
repeat() {
    local name=$1 round all=()
    shift
    for ((round = 1; round <= rounds; round++)); do
        "${@//ROUND/$round}" || { echo "$name failed: ${status:-} $(head -c 500 answer)" >&2 && exit 2; }
        all+=("$(awk "BEGIN { printf \"%.1f\", ($seconds) * 1000 }")")
    done
    record "$name" "${all[0]}" "$(printf '%s\n' "${all[@]}" | sort -g | sed -n "$((rounds / 2 + 1))p")" "${peak:-}"
}

# Takes the right status, a path and curl's arguments, and leaves the body in `answer`.
send() {
    read -r status seconds < <(curl --disable --silent --show-error --noproxy '*' --output answer \
        --write-out '%{http_code} %{time_total}\n' --cookie cookies --cookie-jar cookies \
        -H "Authorization: Bearer $HOPWIRE_ADMIN_KEY" -H 'Sec-Fetch-Site: same-origin' -H Expect: \
        "${@:3}" "$HOPWIRE_URL$2")
    [[ $status == "$1" ]]
}

call() {
    repeat "$1" send "${@:2}"
}

# Takes a method, and a message of under 128 bytes in printf's notation.
send_grpc() {
    printf '%b' "$2" >message
    printf '\0\0\0\0%b%b' "\\0$(printf %o "$(wc -c <message)")" "$2" >frame
    HOPWIRE_URL=http://$(grpc_address) send 200 "/hopwire.v1.Links/$1" --http2-prior-knowledge \
        -H 'Content-Type: application/grpc' --data-binary @frame --dump-header headers &&
        grep -q '^grpc-status: 0' headers
}

execute() {
    local start=$EPOCHREALTIME
    command time --format %M --output peak "$@" &>answer || return
    seconds="$EPOCHREALTIME - $start" peak=$(($(<peak) / 1024))
}

run() {
    local peak
    repeat "$1" execute "${@:2}"
}

once() {
    rounds=1 run "$@"
}
