//! What could be misread is judged by its content, or stops the import.

use super::*;

const A: &str = "https://example.com/guides/a?x=1";
const B: &str = "https://example.org/b.pdf";

#[test]
fn a_column_is_judged_by_its_content_as_well_as_its_name() {
    let both = |more: Value| {
        let mut rows = json!([{"code": "a", "url": A}, {"code": "b", "url": B}]);
        for row in rows.as_array_mut().unwrap() {
            row.as_object_mut()
                .unwrap()
                .extend(more.as_object().unwrap().clone());
        }
        rows
    };
    let on_host = json!({"domain": "o.example"});
    for (header, row, more) in [
        (
            "source,target,code",
            "/C,T,301",
            json!({"redirect_status": 301}),
        ),
        (
            "from,to,status",
            "/C/,T,308",
            json!({"redirect_status": 308}),
        ),
        ("source,target,code", "/C,T,403", json!({"enabled": false})),
        ("slug,url,status", "C,T,410", json!({"enabled": false})),
        ("url,link", "https://o.example/C,T", on_host.clone()),
        ("link,url", "https://o.example/C,T", on_host.clone()),
        ("short,url", "o.example/C,T", on_host.clone()),
        ("alias,url,target", "C,T,_blank", json!({})),
        (
            "code,url,password,secret key",
            "C,T,,x1",
            json!({"has_password": true}),
        ),
        (
            "code,url,banned,deleted at",
            "C,T,0,2020-01-01",
            json!({"enabled": false}),
        ),
        (
            "code,url,expires,max age",
            "C,T,0000-00-00 00:00:00,0",
            json!({}),
        ),
        ("code,url", "\u{200e}C\u{200b},\u{202a}T\u{202c}", json!({})),
    ] {
        let row = |code, target| row.replace('C', code).replace('T', target);
        let file = format!("{header}\n{}\n{}\n", row("a", A), row("b", B));
        assert_eq!(read(&file), both(more), "{file}");
    }
}

#[test]
fn a_doubt_stops_all_and_names_the_flag_that_settles_it() {
    for (header, row, flag) in [
        ("name,url", "C,T", "name=code"),
        ("id,url", "N,T", "id=code"),
        ("code,url", "301,T", "code=code"),
        ("code,slug,url", "XC,C,T", "slug=FIELD"),
        ("link,Ziel", "https://o.example/C,T", "Ziel=url"),
        ("keyword,link,Ziel", "C,https://o.example/C,T", "Ziel=url"),
        ("code,url,Good till", "C,T,2020-01-01", "Goodtill=FIELD"),
        ("code,url,PIN", "C,T,N", "PIN=FIELD"),
        ("code,url,usesRemaining", "C,T,N", "usesRemaining=FIELD"),
        ("code,url,published", "C,T,no", "published=FIELD"),
        (
            "code,url,expires,expiration",
            "C,T,,2020-01-01",
            "expiration=FIELD",
        ),
        ("", "C,T,0", "3=FIELD with enabled"),
        (
            "",
            "https://go.example/long-C,https://n.example/N",
            "1=FIELD with url",
        ),
        ("url,data.to", "/C,T", "data.to=url --column url=code"),
        ("code,url,Visibility", "C,T,private", "Visibility=FIELD"),
        ("code,url,In use", "C,T,no", "Inuse=FIELD"),
        ("", "C,T,two words,disabled", "4=FIELD with enabled"),
        ("", "C,T,2999-01-01", "3=FIELD with created_at, expires_at"),
    ] {
        let row = |code, target, number| {
            row.replace('C', code)
                .replace('N', number)
                .replace('T', target)
        };
        let file = format!("{header}\n{}\n{}\n", row("a", A, "17"), row("b", B, "18"));
        assert_says(&read(&file), &format!("--column {flag}"));
    }
    let file = format!("code,url,Good till\na,{A},2020-01-01\n");
    assert_eq!(
        read_with(&file, &mapped(&["Goodtill=expires_at"]))[0]["expires_at"],
        "2020-01-01T00:00:00Z"
    );
    assert_eq!(
        read_with(&file, &mapped(&["3=ignore"])),
        json!([{"code": "a", "url": A}])
    );

    let inner = json!({"redirects": [{"url": "/a", "data": {"to": A}}]}).to_string();
    assert_eq!(
        read_with(inner, &mapped(&["data.to=url", "url=code"])),
        json!([{"code": "a", "url": A}])
    );
    let nested = json!([{"code": "a", "url": A, "limits": {"clicks": null}}, {"code": "b", "url": B, "limits": {"clicks": 3}}]);
    assert_says(&read(nested.to_string()), "--column limits.clicks=");
    assert_eq!(
        read_with(nested.to_string(), &mapped(&["limits.clicks=max_clicks"]))[1]["max_clicks"],
        3
    );
}

#[test]
fn a_guard_far_down_a_file_is_not_dropped_either() {
    let rows = SAMPLE_BYTES / A.len() + 1;
    let table = format!(
        "code,url,pin\n{}z,{B},1234\n",
        format!("a,{A},\n").repeat(rows)
    );
    assert!(Reader::new(table.as_bytes(), &ReadOptions::default()).is_err());
    let lines = format!("{}\n", json!({"code": "a", "url": A})).repeat(rows)
        + &json!({"code": "z", "url": B, "pin": 1234}).to_string();
    assert_says(&read(lines), "--column pin=");
}

#[test]
fn a_file_that_is_not_understood_gives_no_link() {
    for file in [
        format!("<html>\n<ul>\n<li><a href=\"{A}\">a</a>\n{B}\n</ul>\n"),
        format!("Dear all,\n\nsee\n{A}\nand write back.\n"),
        format!("{A} {B}\n{B} {A}\n"),
        format!(
            "1,2024-01-01 10:00:00,a,{A},Mozilla/5.0 (X11),192.0.2.1,DE\n2,2024-01-01 10:01:00,a,{B},Mozilla/5.0 (X11),192.0.2.2,DE\n"
        ),
        format!("INSERT INTO visits (code, referrer) VALUES ('a', '{A}');\n"),
        json!({"message": "Bad key", "status": 401, "documentation": A}).to_string(),
        json!({"data": [], "links": {"self": A, "next": B}}).to_string(),
        json!([{"kurz": "https://o.example/a", "ziel": A}]).to_string(),
    ] {
        assert!(read(&file).is_string(), "{file}");
    }
}

#[test]
fn a_flaw_in_a_minor_field_costs_only_that_field() {
    let (long, many) = (
        "é".repeat(1_500),
        Vec::from_iter((0..60).map(|n| format!("t{n}"))),
    );
    for (column, cell, kept, warning) in [
        ("title", &*long, json!("é".repeat(1_024)), "cut to 1024"),
        ("tags", &format!("a|{long}"), json!(["a"]), "too long"),
        ("tags", &many.join("|"), json!(many[..50]), "first 50"),
        ("owner", &long, Value::Null, "too long"),
        ("created_at", "0000-00-00 00:00:00", Value::Null, "no date"),
        (
            "created_at",
            "2999-01-01",
            Value::Null,
            "between 1970 and today",
        ),
        ("created_at", "soon", Value::Null, "not a date"),
        ("clicks", "1.5", Value::Null, "not a whole number"),
        ("clicks", "12.000", Value::Null, "thousands or decimals"),
        ("clicks", "1.2E+06", Value::Null, "rounded by a spreadsheet"),
        ("clicks", "1.25E+01", Value::Null, "not a whole number"),
    ] {
        let (row, warnings) = read_warned(
            &format!("code,url,{column}\na,{A},{cell}\n"),
            &ReadOptions::default(),
        );
        assert_eq!((&row["url"], &row[column]), (&json!(A), &kept), "{column}");
        assert_says(&warnings, warning);
    }
    // Without its clicks, a link that was used up would open again.
    assert_says(
        &read(format!("code,url,clicks,max visits\na,{A},many,5\n"))[0],
        "2: clicks:",
    );
    assert_says(
        &read(format!("code,url,created\na,{A},03/04/2024\n"))[0],
        "--date-order",
    );
}

#[test]
fn rows_get_the_domain_and_folder_that_they_lack() {
    let options = ReadOptions {
        domain: Some("go.example".into()),
        folder: Some("/s/".into()),
        ..ReadOptions::default()
    };
    let rows = read_with(
        format!("short url,url\na,{A}\nhttps://o.example/in/b/,{B}\n"),
        &options,
    );
    assert_eq!(
        rows,
        json!([{"code": "s/a", "domain": "go.example", "url": A}, {"code": "in/b", "domain": "o.example", "url": B}])
    );
}
