use super::*;

const IPHONE: &str = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_2 like Mac OS X) AppleWebKit/605.1.15 \
    (KHTML, like Gecko) Mobile/22C152";

fn android(device: &str) -> String {
    format!(
        "Mozilla/5.0 (Linux; Android 15; {device}) AppleWebKit/537.36 (KHTML, like Gecko) \
        Version/4.0 Chrome/140.0.7339.51 Mobile Safari/537.36"
    )
}

/// A link with a click limit and the statistics must agree.
#[track_caller]
fn assert_is_bot(user_agent: &str, expected: bool) {
    let clicks = classify([Visit {
        user_agent: user_agent.as_bytes(),
        ..VISIT
    }]);
    let told = [is_bot(user_agent.as_bytes()), clicks.list[0].is_bot];
    assert_eq!(told, [expected; 2], "{user_agent}");
}

#[test]
fn browsers_inside_apps_are_people() {
    for app in [
        "",
        "MetaIAB Facebook",
        "[FBAN/FBIOS;FBAV/501.0.0.4.9;FBCR/Sonic;FBLC/en_US]",
        "Instagram 371.0.0.2.8 Android (35/15; 320dpi; 720x1600; Yeti; Spider X; mt6765; en_US)",
        "Telegram-Android/11.7.1 (Oukitel Robot 2; Android 15; SDK 35; LOW)",
        "Viber/25.0.1.0",
        "WhatsApp/2.26.1",
        "SogouMSE,SogouMobileBrowser/13.0.1",
        "Sogousearch/Ios/8.1.0",
        "Daum/8.4.0",
        "Bluesky/1.99",
        "Sonic/2.0.0 QQ/9.1.5",
        "Outlook-iOS/2.0",
        "Lightning/5.1 LIGHTNING/5",
        "(Ecosia android@130.0.6723.1)",
        "BOTIM/3.1 Channel/google-play",
        "CamScanner/6.8",
        "AgentWeb/5.0.0",
        "Instagram 371.0.0.2.8 (iPhone15,2; iOS 18_2; th_TH@calendar=gregorian; th)",
    ] {
        assert_is_bot(&format!("{IPHONE} {app}"), false);
        assert_is_bot(&format!("{} {app}", android("K; wv")), false);
    }
}

#[test]
fn a_phones_model_and_build_are_no_sign_of_a_bot() {
    for device in [
        "RMX3990 Build/AP3A.240617.008; wv",
        "CUBOT_NOTE_21",
        "Z bot 7",
        "Spider 10 Build/UP1A.231005.007",
        "moto g(9) Nitro-5",
        "Sonic Pro",
        "Barcode Scanner T2",
    ] {
        assert_is_bot(&android(device), false);
    }
}

#[test]
fn old_and_small_browsers_are_people() {
    for browser in [
        "Mozilla/5.0 (compatible; MSIE 10.0; Windows NT 6.2; Trident/6.0)",
        "Mozilla/5.0 (compatible; Konqueror/4.9; FreeBSD) KHTML/4.9.2 (like Gecko)",
        "Mozilla/5.0 (Mobile; Nokia 2780; rv:84.0) Gecko/84.0 Firefox/84.0 KAIOS/3.1",
        "Mozilla/5.0 (Web0S; Linux/SmartTV) LG Browser/8.1; LG NetCast.TV-2013 Compatible (LGE)",
        "Opera/9.80 (Android; Opera Mini/70.0.1/191.300; U; sw) Presto/2.12.423 Version/12.16",
        "UCWEB/2.0 (Java; U; MIDP-2.0; hi) U2/1.0.0 UCBrowser/9.5.0.1 Mobile",
        "Lynx/2.9.2 libwww-FM/2.14",
        "w3m/0.5.4",
    ] {
        assert_is_bot(browser, false);
    }
}

#[test]
fn what_is_no_browser_is_a_bot() {
    for bot in [
        "",
        "?",
        "node",
        "Ruby",
        "Java/21.0.4",
        "curl/8.5.0",
        "Dart/3.7 (dart:io)",
        "GoogleMessages",
        "Viber",
        "WhatsApp/2.24.1 A",
        "Sogou web spider/4.0",
        "Mastodon/4.4.0 (http.rb/5.3.1)",
        "TelegramBot (like TwitterBot)",
        "Dalvik/2.1.0 (Linux; U; Android 15; Pixel 9 Build/AP4A.250105.002)",
        "Notes/12 CFNetwork/1568.100.1 Darwin/24.0.0",
        "Mozilla/5.0",
        "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36",
        "Mozilla/5.0 (Windows NT; Windows NT 10.0; de-DE) WindowsPowerShell/5.1.26100.1",
        "Mozilla/5.0 (compatible; ZulipURLPreview/10.0)",
        "Mozilla/4.0 (compatible; MSIE 7.0; Windows NT 10.0; Trident/7.0; MSOffice 16)",
    ] {
        assert_is_bot(bot, true);
    }
}

#[test]
fn a_browser_with_a_sign_of_a_bot_is_a_bot() {
    for sign in [
        "facebookexternalhit/1.1",
        "GTmetrix",
        "HeadlessChrome/140.0.0.0",
        "jsdom/26.0.0",
        "NeverHeardOfBot/0.1",
        "Acme-LinkPreview",
        "AcmeMailScanner/2",
        "AcmeShoppingAgent/1.0",
        "Google-PageRenderer",
        "(compatible; Acme/1.0)",
        "(Android; +https://acme.example/about)",
        "ops@acme.example",
    ] {
        for browser in [CHROME, IPHONE, &android("CUBOT X70")] {
            assert_is_bot(&format!("{browser} {sign}"), true);
        }
    }
    for device in [
        "K; AcmeBot/1.0",
        "Pixel 2 Build/OPD3.1; Storebot-Google/1.0",
    ] {
        assert_is_bot(&android(device), true);
    }
}

#[test]
fn any_bytes_get_the_same_answer_from_links_and_statistics() {
    let mut random = fastrand::Rng::with_seed(1);
    let parts = [
        IPHONE,
        "(",
        ")",
        "[",
        "]",
        ";",
        "Android",
        "Build/",
        "bot",
        "cu",
        "@",
        "é",
        "compatible;",
    ];
    let agents: Vec<String> = (0..3_000)
        .map(|_| {
            (0..random.usize(..40))
                .map(|_| random.choice(parts).unwrap())
                .collect()
        })
        .collect();
    let visits = agents.iter().map(|agent| Visit {
        user_agent: agent.as_bytes(),
        ..VISIT
    });
    for (agent, click) in agents.iter().zip(classify(visits).list) {
        assert_eq!(is_bot(agent.as_bytes()), click.is_bot, "{agent}");
    }
}
