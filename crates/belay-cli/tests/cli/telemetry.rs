//! A collector's trouble. `scripts/check_otlp.py` decodes what is exported.

use std::net::TcpListener;

use crate::support::{Rig, Running};

#[test]
fn a_collector_that_hangs_or_is_named_wrongly_costs_only_a_warning() {
    let deaf = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", deaf.local_addr().unwrap());
    for (endpoint, protocol, warning) in [
        (url.as_str(), "", "did not answer in time"),
        (url.as_str(), "grpc", "http/protobuf"),
        ("not a url", "", "OTEL_EXPORTER_OTLP_ENDPOINT"),
    ] {
        let rig = Rig::new([]);
        let mut run = rig.command(&["run", "go"]);
        run.env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
            .env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol);
        assert_eq!(Running::start(&mut run).wait().exits(0).says(warning).stdout, "done\n");
    }
}
