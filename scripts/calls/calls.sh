# shellcheck shell=bash
# The calls that scripts/time-calls times, on the links of links.awk.

code_in_row() {
    sed -n "$(($1 + 2)) { s/,.*//p; q }" links.csv
}

# Prints a body of 1,000 links. Their targets, and their codes if asked for, start with the word.
thousand_links() {
    seq 1000 | sed "s|.*|{\"url\":\"https://example.com/$1/&\"${2:+,\"code\":\"$1-&\"}}|" |
        paste -sd, | sed 's/.*/{"links":[&]}/'
}

api=/api/v1
busy=$(code_in_row 0)
cyrillic=$(code_in_row 1 | sed 's/ссылка/%D1%81%D1%81%D1%8B%D0%BB%D0%BA%D0%B0/')
large=$(code_in_row 2)
# Near the middle, with a tag that no write below touches.
quiet=$(code_in_row $((${links:?} / 2 - links / 2 % 850 + 3)))
# Half way down the list, or after 250,000 links.
cursor=
for ((page = 0; page < 500 && page < links / 1000; page++)); do
    send 200 "$api/links?limit=500${cursor:+&cursor=$cursor}"
    cursor=$(grep -o '"next_cursor":"[^"]*' answer | cut -d'"' -f4)
done

reads() {
    call "visit" 302 "/$quiet"
    call "visit, Cyrillic code" 302 "/$cyrillic"
    call "visit, 8 KB target" 302 "/$large"
    call "visit, unknown code" 404 /nothingROUND
    call "get" 200 "$api/links/$(code_in_row 777)"
    call "get, 50 tags" 200 "$api/links/$large"
    call "history" 200 "$api/links/$quiet/history"
    call "QR code, SVG" 200 "$api/links/$quiet/qr"
    call "QR code, PNG of 4,096 pixels" 200 "$api/links/$quiet/qr?format=png&size=4096"
    call "list" 200 "$api/links"
    call "list, deep" 200 "$api/links?cursor=$cursor"
    call "list, 1,000" 200 "$api/links?limit=1000"
    local filter path
    for filter in tag=tag-7 tag=label-7 tag=none 'tag=tag-7&state=disabled' state=active state=expired \
        state=scheduled state=disabled owner=admin q=item q=shop976 q=nowhere title=nowhere; do
        call "list, $filter" 200 "$api/links?$filter"
    done
    call "export, a page of 5,000" 200 "$api/export?limit=5000"
    call "statistics, busy link" 200 "$api/links/$busy/stats?tz=Asia/Kathmandu&interval=hour"
    call "statistics, quiet link" 200 "$api/links/$quiet/stats"
    call "statistics, tag" 200 "$api/stats?tag=tag-7"
    call "statistics, instance" 200 "$api/stats"
    call "statistics, instance, CSV" 200 "$api/stats?format=csv"
    for path in /healthz /readyz /metrics /api/openapi.json $api/{me,keys,domains,blocked-hosts} \
        $api/pool/shorturl/{status,health,generation-stats}; do
        call "GET $path" 200 "$path"
    done
    repeat "gRPC Get" send_grpc Get "\n\x07$busy"

    call "console, sign in" 303 /admin/sign-in -d "key=$HOPWIRE_ADMIN_KEY"
    for path in '' '?tag=tag-7' '?q=item' '?q=nowhere' /overview '/overview?tag=tag-7' /transfer /keys \
        /domains /blocked /operations /api '/export?tag=tag-7'; do
        call "console, /admin$path" 200 "/admin$path"
    done
    call "console, deep list" 200 "/admin?cursor=$cursor"
    for path in link link/edit link/history link/qr; do
        call "console, /admin/$path" 200 "/admin/$path?link=127.0.0.1/$busy"
    done
}

writes() {
    local round tags rules chosen
    tags=$(seq -f '"label-%g"' 50 | paste -sd,)
    rules=$(seq -f '{"query":{"n":"%g"},"url":"https://example.com/rule"}' 300 | paste -sd,)
    for round in $(seq "${rounds:?}"); do
        thousand_links "batch$round" >"batch-$round"
        thousand_links "import$round" with-codes >"import-$round"
        { echo url && seq -f "https://example.com/console$round/%g" 1000; } >"console-$round"
        seq -f "\"host%g.round$round.example\"" 1000 | paste -sd, | sed 's/.*/{"hosts":[&]}/' >"hosts-$round"
    done
    call "create" 201 $api/links -d '{"url":"https://example.com/ROUND"}'
    call "create, reused" 200 $api/links -d '{"url":"https://example.com/ROUND"}'
    call "create, idempotent" 201 $api/links -d '{"url":"https://example.com/once/ROUND"}' -H 'Idempotency-Key: ROUND'
    call "create, Japanese code" 201 $api/links -d '{"url":"https://example.com/","code":"春のセールROUND"}'
    call "create, 16 KB target" 201 $api/links -d "{\"url\":\"https://example.com/ROUND/$(seq -s/ 3400)\"}"
    call "create, 50 tags" 201 $api/links -d "{\"url\":\"https://example.com/\",\"code\":\"mine-ROUND\",\"tags\":[$tags]}"
    call "create, 300 rules" 201 $api/links -d "{\"url\":\"https://example.com/\",\"code\":\"rules-ROUND\",\"rules\":[$rules]}"
    call "create, password" 201 $api/links -d '{"url":"https://example.com/","code":"locked-ROUND","password":"open sesame"}'
    call "create, click limit" 201 $api/links -d '{"url":"https://example.com/","code":"limited-ROUND","max_clicks":5}'
    call "visit, 300 rules" 302 '/rules-ROUND?n=300'
    call "visit, password" 303 /locked-ROUND -d 'password=open+sesame'
    call "visit, click limit" 302 /limited-ROUND -A 'Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0'
    call "batch of 1,000" 200 $api/links/batch -d @batch-ROUND
    call "import of 1,000" 200 $api/import -d @import-ROUND
    call "edit" 200 "$api/links/$quiet" -X PATCH -d '{"url":"https://example.com/edited/ROUND"}'
    call "delete" 204 $api/links/mine-ROUND -X DELETE
    call "disable a tag's links" 200 "$api/links?tag=tag-10ROUND" -X PATCH -d '{"enabled":false}'
    call "delete a tag's links" 200 "$api/links?tag=tag-20ROUND" -X DELETE
    call "key, create" 201 $api/keys -d '{"name":"api-ROUND"}'
    call "domain, add" 201 $api/domains -d '{"host":"goROUND.example"}'
    call "domain, edit" 200 $api/domains/goROUND.example -X PATCH -d '{"home_url":"https://example.com/"}'
    call "list, an empty domain" 200 "$api/links?domain=goROUND.example"
    call "domain, remove" 204 $api/domains/goROUND.example -X DELETE
    call "block 1,000 hosts" 201 $api/blocked-hosts -d @hosts-ROUND
    call "unblock" 204 $api/blocked-hosts/host1.roundROUND.example -X DELETE
    call "pool, acquire" 200 $api/pool/shorturl/acquire
    call "pool, acquire 10,000" 200 "$api/pool/shorturl/acquire?count=10000"
    call "pool, offer" 200 $api/pool/shorturl/offer -d '["offerROUND"]'
    call "pool, refill" 200 "$api/pool/shorturl/refill?count=500" -X POST
    call "pool, stop" 200 $api/pool/shorturl/stop -X POST
    call "pool, clear" 200 $api/pool/shorturl/clear -X DELETE
    call "pool, start" 200 $api/pool/shorturl/start -X POST
    repeat "gRPC Create" send_grpc Create '\n\x15https://example.com/ROUND'
    repeat "gRPC CreateBatch of 2" send_grpc CreateBatch '\n\x13\n\x11https://a.test/aROUND\n\x13\n\x11https://a.test/bROUND'
    repeat "gRPC Acquire" send_grpc Acquire '\x08\x64'

    chosen=$(seq -f 'link=127.0.0.1/import1-%g' 50 | paste -sd'&')
    call "console, create" 303 /admin -d url=https://example.com/console/ROUND
    call "console, edit" 303 /admin/link/edit -d 'link=127.0.0.1/import2-ROUND&revision=0&url=https://example.com/new'
    call "console, tag 50 links" 303 /admin/links -d "$chosen&action=tag&tags=new-ROUND"
    call "console, delete" 303 /admin/links -d 'link=127.0.0.1/import3-ROUND&action=delete'
    call "console, preview 1,000" 200 /admin/import --data-binary @console-ROUND
    call "console, import 1,000" 200 '/admin/import?for_good=1' --data-binary @console-ROUND
    call "console, create a key" 200 /admin/keys -d "name=console-ROUND&role=editor&key=$HOPWIRE_ADMIN_KEY"
    call "console, add a domain" 303 /admin/domains -d host=consoleROUND.example
    call "console, block" 303 /admin/blocked -d hosts=blockedROUND.example
    call "console, refill" 303 /admin/operations -d 'pool=default&action=refill'
    call "console, sign out" 303 /admin/sign-out -X POST
}

commands() {
    run "hopwire link create" hopwire link create https://example.com/ --code command-ROUND
    run "hopwire link create, 1,000 lines" bash -c 'tail -n +2 console-ROUND | sed s/console/lines/ | hopwire link create'
    run "hopwire link get" hopwire link get "$large"
    run "hopwire link list" hopwire link list
    run "hopwire link list --all, a tag" hopwire link list --all --tag tag-7
    run "hopwire link stats" hopwire link stats "$busy"
    run "hopwire link edit" hopwire link edit command-ROUND --title Edited
    run "hopwire link delete" hopwire link delete command-ROUND
    run "hopwire key create" hopwire key create command-ROUND
    run "hopwire key list" hopwire key list
    run "hopwire key rotate" hopwire key rotate command-ROUND
    run "hopwire key revoke" hopwire key revoke command-ROUND
    run "hopwire completions" hopwire completions bash
}
