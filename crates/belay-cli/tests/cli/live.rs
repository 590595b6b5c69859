//! Against a real server that speaks three wires, such as llama.cpp's, at `BELAY_LIVE_URL`.

use crate::support::Rig;

#[test]
#[ignore = "needs a model server at BELAY_LIVE_URL"]
fn a_real_model_writes_a_file_on_each_wire() {
    let url = std::env::var("BELAY_LIVE_URL").expect("BELAY_LIVE_URL");
    for wire in ["openai-chat", "openai", "anthropic"] {
        let (rig, model) = (Rig::new([]), format!("{wire}/local"));
        let prompt = "Create hello.txt containing hi";
        rig.ok(&["run", "--model", &model, "--base-url", &url, "--approve", "auto", prompt]);
        assert_eq!(rig.read("hello.txt").trim(), "hi", "{wire}");
    }
}
