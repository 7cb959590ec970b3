# shellcheck shell=bash
# Moves to a scratch folder, and runs a node there on $store. All of it goes at exit.

# /tmp is often in memory, where a commit costs nothing.
export TMPDIR=${TMPDIR:-/var/tmp}
scratch=$(mktemp -d)
node='' postgres=''
trap 'stop_node; rm -rf "$scratch"' EXIT
cd "$scratch" || exit
mkdir postgres

# Your own settings must not lead these calls to a server that matters.
unset "${!HOPWIRE_@}"
HOPWIRE_ADMIN_KEY=$(openssl rand -hex 16)
export HOPWIRE_ADMIN_KEY HOPWIRE_API_KEY=$HOPWIRE_ADMIN_KEY HOPWIRE_DATA_DIR=$scratch/data HOPWIRE_URL

as_postgres=(env)
if [[ ${store:?} == postgres ]]; then
    for folder in /usr/lib/postgresql/*/bin; do PATH=$PATH:$folder; done
    export HOPWIRE_DATABASE_URL="postgres:///postgres?user=hopwire&host=$scratch/postgres"
    if ((EUID == 0)); then
        as_postgres=(setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups)
        chmod o+x .
        chown nobody postgres
    fi
    "${as_postgres[@]}" initdb --auth trust --username hopwire --encoding UTF8 --locale C.UTF-8 postgres >/dev/null
fi

# Prints the first match of a pattern in a process's log, once it is there.
await_line() {
    until grep -om1 "$3" "$2"; do
        kill -0 "$1" || { cat "$2" >&2 && exit 2; }
        sleep 0.05
    done
}

start_node() {
    truncate --size 0 postgres.log node.log
    if [[ $store == postgres ]]; then
        "${as_postgres[@]}" postgres -D postgres -h '' -k "$scratch/postgres" &>>postgres.log &
        postgres=$!
        await_line "$postgres" postgres.log 'ready to accept' >/dev/null
    fi
    hopwire --listen 127.0.0.1:0 --grpc-listen 127.0.0.2:0 &>>node.log &
    node=$!
    HOPWIRE_URL=$(await_line "$node" node.log 'http://127.0.0.1:[0-9]*')
}

grpc_address() {
    await_line "$node" node.log '127.0.0.2:[0-9]*'
}

stop_node() {
    local pid
    for pid in $node $postgres; do
        if kill -INT "$pid" 2>/dev/null; then wait "$pid" || true; fi
    done
    node='' postgres=''
}
