use hopwire_rigs::{Node, Options, program};

#[test]
fn a_failed_start_gives_the_status_and_output() {
    // Any program that refuses a node's flags will do.
    let Err(failure) = Node::try_start(program("psql"), &Options::new()) else {
        panic!("psql became ready");
    };
    assert_eq!(failure.status.code(), Some(1));
    assert!(failure.output.contains("--listen"), "{failure}");
}
