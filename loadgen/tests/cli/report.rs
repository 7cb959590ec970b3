use serde_json::{Value, json};

use crate::mock::Mock;
use crate::{Shell, assert_refused};

/// A real result, with one figure in place of its own.
fn result_with(shell: &Shell, title: &str, rates: [f64; 3]) -> String {
    let mut result: Value = shell.json("run unknown --rate 5000 --duration 20ms --warm-up 0s");
    result["title"] = title.into();
    result["percentiles"][0]["plot"] = title.into();
    result["percentiles"][0]["name"] = title.into();
    result["figures"] = json!([
        { "name": title, "value": rates[1], "unit": "/s", "better": "higher", "samples": rates }
    ]);
    result.to_string()
}

#[test]
fn a_regression_beyond_the_noise_fails_and_is_named() {
    let shell = Shell::at(&Mock::start());
    shell.write(
        "base.json",
        result_with(&shell, "visits", [995.0, 1000.0, 1005.0]),
    );
    shell.write(
        "slow.json",
        result_with(&shell, "visits", [795.0, 800.0, 805.0]),
    );
    shell.write(
        "noisy.json",
        result_with(&shell, "visits", [500.0, 800.0, 1100.0]),
    );

    let markdown = shell.text("report base.json slow.json", 1);
    let row = "| visits | 1,000/s | 800/s | -20.0% | ±5.0% | **regression** |";
    assert!(markdown.contains(row), "{markdown}");
    assert_eq!(shell.read("report/report.md"), markdown);
    assert!(
        shell
            .read("report/visits-latency-by-percentile.svg")
            .contains("visits, before")
    );

    assert!(
        shell
            .text("report slow.json base.json", 0)
            .contains("improvement")
    );
    assert!(
        shell
            .text("report base.json noisy.json", 0)
            .contains("within noise")
    );
    shell.text("report base.json slow.json --least-noise 25%", 0);
}

#[test]
fn the_page_stands_alone_and_a_results_text_stays_text() {
    let shell = Shell::at(&Mock::start());
    let title = "<script>alert(1)</script> | ![x](../y) *z*";
    shell.write("a.json", result_with(&shell, title, [1.0, 2.0, 3.0]));
    shell.text("report . --out site", 0);
    let html = shell.read("site/report.html");
    assert!(
        html.contains("<td>&lt;script&gt;alert(1)&lt;/script&gt; | ![x](../y) *z*</td>"),
        "{html}"
    );
    assert_eq!(html.matches("<svg").count(), 1);
    for outside in ["<script", "<img", "<link", "src=", "href="] {
        assert!(!html.contains(outside), "{outside}");
    }
}

#[test]
fn results_that_cannot_be_compared_are_refused() {
    let shell = Shell::at(&Mock::start());
    shell.write("a.json", result_with(&shell, "one", [1.0; 3]));
    shell.write("b.json", result_with(&shell, "other", [1.0; 3]));
    shell.write("c.json", "{}");
    assert_refused(shell.output("report a.json b.json"), "no figure in common");
    assert_refused(shell.output("report c.json"), "c.json is not a result");
    assert_refused(shell.output("report d.json"), "cannot read d.json");
}
