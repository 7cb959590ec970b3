//! A crowd of browsers inside apps, each with the families that uap-core gives it.

use std::collections::HashSet;

use fastrand::Rng;

pub struct Member {
    pub user_agent: String,
    pub browser: &'static str,
    pub system: &'static str,
}

const WEB_VIEW: &str = "Chrome Mobile WebView";
const IOS_WEB_VIEW: &str = "Mobile Safari UI/WKWebView";

/// What an app adds to its web view's agent. `#` is a number, and `%` the device's model.
#[rustfmt::skip]
const ANDROID_APPS: &[(&str, &str)] = &[
    ("Facebook", "[FB_IAB/FB4A;FBAV/#.0.0.#.#;IABMV/1;]"),
    ("Instagram", "Instagram #.0.0.#.# Android (34/14; #dpi; 1080x#; maker; %; board#; qcom; en_GB; ###; IABMV/1)"),
    ("TikTok", "trill_## JsSdk/1.0 NetType/WIFI Channel/googleplay AppName/musical_ly app_version/#.#.# ByteLocale/en Region/GB BytedanceWebview/d#a#"),
    ("Snapchat", "Snapchat/#.#.0.# (%; Android 14; gzip; )"),
    ("Telegram", "Telegram-Android/#.#.# (%; Android 14; SDK 34; HIGH)"),
    ("LINE", "Line/#.#.#/IAB"),
    ("Pinterest", "[Pinterest/Android]"),
    ("Twitter", "TwitterAndroid"),
    ("KakaoTalk", "KAKAOTALK/#.#.# (INAPP)"),
    ("Google", "GSA/#.#.#.#.arm64"),
    (WEB_VIEW, "XWEB/## MMWEBID/# MicroMessenger/8.0.#.#(0x28##) WeChat/arm64 NetType/4G Language/zh_CN"),
    (WEB_VIEW, "NAVER(inapp; search; #; #.#.#)"),
    (WEB_VIEW, "Viber/#.#.#.0"),
    (WEB_VIEW, "MetaIAB Facebook"),
    (WEB_VIEW, "[LinkedInApp]/#.#.#"),
    ("WhatsApp", "WhatsApp/2.#.#"),
    ("YandexSearch", "YandexSearch/#.#"),
];

#[rustfmt::skip]
const IOS_APPS: &[(&str, &str)] = &[
    ("Facebook", "[FBAN/FBIOS;FBAV/#.0.0.#.#;FBBV/###;FBDV/%;FBMD/iPhone;FBSN/iOS;FBSV/18.#;FBSS/3;FBID/phone;FBLC/en_US;FBOP/5;FBRV/###;IABMV/1]"),
    ("Facebook Messenger", "[FBAN/MessengerForiOS;FBAV/#.0.0.#.#;FBDV/%;FBSN/iOS;FBLC/de_DE]"),
    ("Instagram", "Instagram #.0.0.#.# (%; iOS 18_#; fr_FR; fr; scale=3.00; 1179x2556; ###)"),
    ("TikTok", "musical_ly_#.#.0 JsSdk/2.0 NetType/4G Channel/App Store ByteLocale/es WKWebView/1"),
    ("Snapchat", "Snapchat/#.#.0.# (like Safari/#.#.#, panda)"),
    ("LINE", "Safari Line/#.#.#"),
    ("Twitter", "Twitter for iPhone/#.#"),
    ("WeChat Browser", "MicroMessenger/8.0.#(0x18##) NetType/WIFI Language/zh_CN"),
    (IOS_WEB_VIEW, "[LinkedInApp]/#.#.#"),
    (IOS_WEB_VIEW, "[WAiOS/2.#.#]"),
];

const MODELS: &[&str] = &[
    "SM-A#B",
    "Pixel #",
    "CPH#",
    "moto g(#) power",
    "Redmi Note #",
    "TECNO KI#",
    "CUBOT P#",
    "V#A",
];

/// All different, and the same at each call.
pub fn crowd(size: usize) -> Vec<Member> {
    let (mut random, mut seen) = (Rng::with_seed(1), HashSet::new());
    std::iter::repeat_with(|| member(&mut random))
        .filter(|member| seen.insert(member.user_agent.clone()))
        .take(size)
        .collect()
}

fn member(random: &mut Rng) -> Member {
    let (system, apps, model, web_view) = if random.bool() {
        let web_view = "Mozilla/5.0 (Linux; Android 14; % Build/AP3A.24#.#; wv) AppleWebKit/537.36 \
            (KHTML, like Gecko) Version/4.0 Chrome/#.0.#.# Mobile Safari/537.36";
        (
            "Android",
            ANDROID_APPS,
            MODELS[random.usize(..MODELS.len())],
            web_view,
        )
    } else {
        let web_view = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_# like Mac OS X) AppleWebKit/605.1.15 \
            (KHTML, like Gecko) Mobile/22F#";
        ("iOS", IOS_APPS, "iPhone#,2", web_view)
    };
    let (browser, app) = apps[random.usize(..apps.len())];
    let template = format!("{web_view} {app}").replace('%', model);
    let parts = template.split('#').map(str::to_owned);
    let user_agent = parts.reduce(|text, part| format!("{text}{}{part}", random.u16(1..1_000)));
    Member {
        user_agent: user_agent.unwrap(),
        browser,
        system,
    }
}
