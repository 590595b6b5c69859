//! What a build reads on this machine, and where credentials usually lie.

use std::env;
use std::path::{Path, PathBuf};

/// Paths that start with no slash are in the user's home.
const FOR_BUILDS: &str = "
    /usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /nix /gnu /snap /home/linuxbrew
    /etc/resolv.conf /run/current-system /var/cache/fontconfig /var/lib/dpkg
    /Library/Developer /System/Library
    .gitconfig .gitignore .gitignore_global .gitattributes .config/git
    .cargo .rustup go .nvm .volta .fnm .bun .deno .pyenv .rbenv .rvm .gem .asdf .sdkman .ghcup
    .cabal .stack .opam .dotnet .nuget/packages .m2/repository .gradle/caches .gradle/wrapper
    .local/bin .local/lib .local/include .local/share/uv/python .local/share/uv/tools
    .local/share/mise .local/share/pnpm .local/share/fnm .local/share/pipx .local/pipx
    .local/share/virtualenvs .cache/pypoetry/virtualenvs .virtualenvs";

/// Variables that name a toolchain or its libraries.
const TOOLCHAINS: &str = "
    CARGO_HOME RUSTUP_HOME GOROOT GOPATH GOMODCACHE JAVA_HOME VIRTUAL_ENV CONDA_PREFIX PYENV_ROOT
    NVM_DIR ANDROID_HOME PYTHONPATH NODE_PATH LD_LIBRARY_PATH PKG_CONFIG_PATH GIT_CONFIG_GLOBAL
    SSL_CERT_FILE SSL_CERT_DIR";

const CREDENTIALS: &str = "
    /etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssh /etc/ssl/private
    /etc/pki/tls/private /etc/krb5.keytab /etc/wireguard /etc/NetworkManager/system-connections
    .ssh .gnupg .aws .azure .kube .docker .netrc .npmrc .pypirc .pgpass .git-credentials
    .password-store .vault-token .terraform.d .mozilla .m2/settings.xml .gradle/gradle.properties
    .config/gh .config/gcloud .config/git/credentials .config/google-chrome .config/chromium
    .local/share/keyrings .cache/huggingface/token .gem/credentials
    .cargo/credentials .cargo/credentials.toml";

fn listed(list: &str) -> impl Iterator<Item = PathBuf> {
    let home = env::home_dir().unwrap_or_default();
    list.split_whitespace().map(move |path| home.join(path))
}

fn named_by(variable: &str) -> Vec<PathBuf> {
    env::var_os(variable).map(|paths| env::split_paths(&paths).collect()).unwrap_or_default()
}

/// Whether `real` holds too much else to be opened for the sake of one thing in it.
pub(crate) fn is_broad(real: &Path) -> bool {
    let home = env::home_dir().unwrap_or_default();
    let broad = [home.join(".local/share"), home.join(".config"), env::temp_dir()];
    let broad = broad.into_iter().chain([home, "/tmp".into(), "/run".into(), "/var".into()]);
    broad.map(|path| path.canonicalize().unwrap_or(path)).any(|path| path.starts_with(real))
}

/// Real paths. Those that lead through `writable` are left out: a command could redirect them.
pub(super) fn for_builds(writable: &[PathBuf]) -> Vec<PathBuf> {
    let programs = named_by("PATH");
    // A program's libraries lie beside its `bin`.
    let prefixes =
        programs.iter().filter(|dir| dir.ends_with("bin")).filter_map(|dir| dir.parent());
    let prefixes: Vec<_> =
        prefixes.filter(|prefix| prefix.join("lib").is_dir()).map(PathBuf::from).collect();
    let toolchains = TOOLCHAINS.split_whitespace().flat_map(named_by);
    let leads_through = |path: &Path| {
        let mut above = path.ancestors().filter_map(|path| path.canonicalize().ok());
        above.any(|real| writable.iter().any(|root| real.starts_with(root)))
    };
    let all = listed(FOR_BUILDS).chain(toolchains).chain(programs).chain(prefixes);
    all.filter(|path| path.is_absolute() && path.exists() && !leads_through(path))
        .filter_map(|path| path.canonicalize().ok())
        .filter(|real| !is_broad(real))
        .collect()
}

/// Real paths, which need not exist.
pub(super) fn credentials() -> Vec<PathBuf> {
    let cargo = named_by("CARGO_HOME").into_iter();
    let cargo = cargo.flat_map(|home| [home.join("credentials"), home.join("credentials.toml")]);
    let all = listed(CREDENTIALS).chain(cargo).filter(|path| path.is_absolute());
    all.filter_map(|path| super::resolve(Path::new("/"), &path).ok()).collect()
}
