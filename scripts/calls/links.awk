# Prints `links` links as CSV, oldest first. One in 100 has a Cyrillic code, and one in 1,000 has a
# target of 8 KB and 50 tags. The rest share 850 tags.
BEGIN {
    digits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
    while (length(long) < 8000) long = long "&part=" length(long)
    for (n = 1; n < 50; n++) many = many "|label-" n

    print "code,url,title,tags,created_at,clicks"
    for (n = 0; n < links; n++) {
        # A step with no factor in common with 62^7 scatters the codes, and repeats none.
        number = (number + 2176477521739) % 62 ^ 7
        code = n % 100 == 1 ? "ссылка-" : ""
        for (place = 0; place < 7; place++) code = code substr(digits, int(number / 62 ^ place) % 62 + 1, 1)
        is_large = n % 1000 == 2
        printf "%s,https://shop%d.example/items/%d?from=letter%s,Item %d,tag-%d%s,%d,%d\n",
            code, n % 977, n, is_large ? long : "", n, n % 850, is_large ? many : "", 1600000000 + n, n % 13
    }
}
