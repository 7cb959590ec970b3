use std::fs;

use hopwire_rigs::{Kafka, Options};

fn run_tool(class: &str, args: &str) -> String {
    let mut tool = Kafka::tool(&format!("org.apache.kafka.tools.{class}"));
    let output = tool.args(args.split_whitespace()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

// One test, since each JVM takes seconds.
#[test]
fn a_transaction_over_sasl_ssl_survives_a_kill_and_is_read_through_the_relay() {
    let kafka = Kafka::start_sasl_ssl(&Options::new());
    let client = kafka.folder().join("client.properties");
    let settings = format!(
        r#"bootstrap.servers={}
           security.protocol=SASL_SSL
           ssl.truststore.type=PEM
           ssl.truststore.location={}
           sasl.mechanism=SCRAM-SHA-512
           sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \
               username="{}" password="{}";"#,
        kafka.secure_brokers(),
        kafka.ca_file().display(),
        Kafka::USER,
        Kafka::PASSWORD
    );
    fs::write(&client, settings).unwrap();
    run_tool(
        "ProducerPerformance",
        &format!(
            "--topic t --num-records 3 --payload-monotonic --throughput -1 \
             --transactional-id test --command-config {}",
            client.display()
        ),
    );

    kafka.kill();
    kafka.start_again();
    let read = run_tool(
        "consumer.ConsoleConsumer",
        &format!(
            "--topic t --from-beginning --max-messages 3 --timeout-ms 60000 \
             --isolation-level read_committed --bootstrap-server {}",
            kafka.relay().address()
        ),
    );
    assert!(read.ends_with("0\n1\n2\n"), "{read}");
}
