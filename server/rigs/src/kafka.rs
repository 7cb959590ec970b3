//! A throwaway Apache Kafka.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::folder::Folder;
use crate::port::ask;
use crate::programs::{INSTALL_HINT, cache, entries, program};
use crate::service::{Recipe, deref_to_service};
use crate::{Options, Port, Relay, Service, certificates};

const SETTINGS: &str = include_str!("../kafka/server.properties");
const CLUSTER_ID: &str = "aG9wd2lyZS10ZXN0LWlkMQ";

// Chosen for a quick start. `_JAVA_OPTIONS` in `Options::env` overrides them.
const JVM_FLAGS: [&str; 7] = [
    "-Xms128m",
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
];

// Length 10, ApiVersions (18) version 0, correlation id 1, no client id.
const API_VERSIONS_REQUEST: [u8; 14] = [0, 0, 0, 10, 0, 18, 0, 0, 0, 0, 0, 1, 255, 255];

/// One KRaft broker that makes topics on first use and supports transactions.
pub struct Kafka {
    service: Service,
    relay: Relay,
    secure: Option<Port>,
    _inner_ports: [Port; 2],
}

deref_to_service!(Kafka);

impl Kafka {
    /// The login for `secure_brokers`, by PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512.
    pub const USER: &str = "hopwire";
    pub const PASSWORD: &str = "throwaway-password";

    pub fn start() -> Self {
        Self::start_with(&Options::new())
    }

    pub fn start_with(options: &Options) -> Self {
        Self::launch(options, None)
    }

    /// Adds a SASL_SSL listener, with a certificate that names `localhost` and not `127.0.0.1`.
    pub fn start_sasl_ssl(options: &Options) -> Self {
        Self::launch(options, Some(Port::reserve()))
    }

    fn launch(options: &Options, secure: Option<Port>) -> Self {
        let folder = Folder::new("kafka");
        let [port, relayed, controller] = [(); 3].map(|()| Port::reserve());
        let relay = Relay::to(relayed.address());

        // Each listener's name, its port, and the address that it sends clients to.
        let mut listeners = vec![
            ("CONTROLLER", &controller, controller.address().to_string()),
            ("DIRECT", &port, port.address().to_string()),
            ("RELAYED", &relayed, relay.address().to_string()),
        ];
        let mut settings = SETTINGS.to_owned();
        if let Some(secure) = &secure {
            listeners.push(("SECURE", secure, format!("localhost:{}", secure.number())));
            settings += &secure_settings(&folder);
        }
        let (bound, advertised): (Vec<_>, Vec<_>) = listeners
            .iter()
            .map(|(name, port, public)| {
                (
                    format!("{name}://{}", port.address()),
                    format!("{name}://{public}"),
                )
            })
            .unzip();
        settings += &format!(
            "listeners={}\nadvertised.listeners={}\ncontroller.quorum.voters=1@{}\n",
            bound.join(","),
            advertised.join(","),
            controller.address()
        );
        folder.write("server.properties", settings);
        format_storage(&folder);

        let recipe = Recipe {
            name: "Kafka",
            program: program("java"),
            // Codecs unpack their libraries into that folder, and a kill leaves them there.
            base: (jvm("kafka.Kafka").args(["server.properties"]))
                .env("JDK_JAVA_OPTIONS", "-Djava.io.tmpdir=."),
            folder,
            port,
            // A broker takes no request until the controller has let it in.
            is_ready: |kafka| ask::<4>(kafka.address(), &API_VERSIONS_REQUEST).is_some(),
        };
        let service = Service::start(recipe, options);
        Self {
            service,
            relay,
            secure,
            _inner_ports: [relayed, controller],
        }
    }

    /// The plaintext listener, which every variant has.
    pub fn brokers(&self) -> String {
        self.address().to_string()
    }

    /// A client that starts from this relay's address stays behind it. With any other relay it
    /// would learn the broker's own address and go there.
    pub fn relay(&self) -> &Relay {
        &self.relay
    }

    /// The listener that `start_sasl_ssl` adds.
    pub fn secure_brokers(&self) -> String {
        let port = self
            .secure
            .as_ref()
            .expect("Kafka was started without SASL_SSL");
        format!("localhost:{}", port.number())
    }

    /// The PEM file of the authority behind `secure_brokers`.
    pub fn ca_file(&self) -> PathBuf {
        certificates::ca_file(self)
    }

    /// One of Kafka's own programs, such as `org.apache.kafka.tools.consumer.ConsoleConsumer`.
    pub fn tool(class: &str) -> Command {
        jvm(class).command(&program("java"))
    }
}

fn jvm(class: &str) -> Options {
    let libs = cache().join("kafka/libs");
    assert!(libs.exists(), "Kafka is not installed: {INSTALL_HINT}");
    let mut jars: Vec<_> = entries(libs).collect();
    jars.sort();
    // Listed by name, not as `*`, so that a new version of Kafka gets a new storage template.
    let class_path = std::env::join_paths(jars).expect("a cache folder without a colon");
    Options::new()
        .args(JVM_FLAGS)
        .args(["-cp".into(), class_path, class.into()])
}

fn format_storage(folder: &Folder) {
    let login = format!("[name={},password={}]", Kafka::USER, Kafka::PASSWORD);
    folder.initialise(
        Kafka::tool("kafka.tools.StorageTool")
            .args([
                "format",
                "--config=server.properties",
                "--cluster-id",
                CLUSTER_ID,
            ])
            .args([256, 512].map(|bits| format!("--add-scram=SCRAM-SHA-{bits}={login}"))),
    );
}

fn secure_settings(folder: &Folder) -> String {
    certificates::issue(folder);
    let read = |name| fs::read(folder.path().join(name)).expect("read a certificate");
    folder.write(
        "server.pem",
        [read("server.key"), read("server.crt")].concat(),
    );
    let (user, password) = (Kafka::USER, Kafka::PASSWORD);
    let modules = "org.apache.kafka.common.security";
    let scram = format!("{modules}.scram.ScramLoginModule required;");
    [
        "ssl.keystore.type=PEM".into(),
        "ssl.keystore.location=server.pem".into(),
        "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512".into(),
        format!("scram-sha-256.sasl.jaas.config={scram}"),
        format!("scram-sha-512.sasl.jaas.config={scram}"),
        format!(
            r#"plain.sasl.jaas.config={modules}.plain.PlainLoginModule required user_{user}="{password}";"#
        ),
    ]
    .map(|line| format!("listener.name.secure.{line}\n"))
    .concat()
}
