//! A confined command's environment.

use std::ffi::OsString;

use crate::scope::Layout;

/// How the names of variables that hold secrets usually end.
const SECRETS: [&str; 9] =
    ["_KEY", "APIKEY", "_KEY_ID", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "CREDENTIALS", "_PAT"];

/// Caches whose tools fail, or complain, if they cannot write them.
const CACHES: [(&str, &str); 5] = [
    ("GOCACHE", "go-build"),
    ("npm_config_cache", "npm"),
    ("UV_CACHE_DIR", "uv"),
    ("CCACHE_DIR", "ccache"),
    ("ZIG_GLOBAL_CACHE_DIR", "zig"),
];

pub(super) fn adapt(env: &mut Vec<(OsString, OsString)>, layout: &Layout, has_network: bool) {
    env.retain(|(name, _)| {
        let name = name.to_string_lossy().to_ascii_uppercase();
        // A proxy that cannot be reached would take requests to the pod's own servers with it.
        let is_dead_proxy = !has_network && name.ends_with("_PROXY");
        !is_dead_proxy && !SECRETS.iter().any(|end| name.ends_with(end))
    });
    // Of two settings of one variable, the later stands.
    env.extend(CACHES.map(|(name, folder)| (name.into(), layout.temp.join(folder).into())));
}
