//! What a build reads on this machine, and where credentials usually lie.

use std::env;
use std::path::{Path, PathBuf};

/// Paths that start with no slash are in the user's home.
const FOR_BUILDS: &str = "
    /usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /gnu/store /snap /home/linuxbrew
    /nix/store /nix/var/nix/profiles /var/lib/ca-certificates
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

const STARTUP: &str = "
    .bashrc .bash_profile .bash_login .profile .zshrc .zshenv .zprofile .config/fish .gitconfig
    .config/git .config/autostart .config/systemd";

fn listed(list: &str) -> impl Iterator<Item = PathBuf> {
    let home = env::home_dir().unwrap_or_default();
    list.split_whitespace().map(move |path| home.join(path))
}

fn named_by(variable: &str) -> Vec<PathBuf> {
    env::var_os(variable).map(|paths| env::split_paths(&paths).collect()).unwrap_or_default()
}

/// Tells whether a real path holds too much else to be opened for the sake of one thing in it.
pub(super) fn broadness() -> impl Fn(&Path) -> bool {
    let home = env::home_dir().unwrap_or_default();
    let broad = [home.join(".local/share"), home.join(".config"), env::temp_dir()];
    let broad = broad.into_iter().chain([home, "/tmp".into(), "/run".into(), "/var".into()]);
    let broad = Vec::from_iter(broad.map(|path| path.canonicalize().unwrap_or(path)));
    move |real| broad.iter().any(|path| path.starts_with(real))
}

/// As programs name them.
pub(super) fn for_builds() -> Vec<PathBuf> {
    let programs = named_by("PATH");
    // A program's libraries lie beside its `bin`.
    let prefixes =
        programs.iter().filter(|dir| dir.ends_with("bin")).filter_map(|dir| dir.parent());
    let prefixes: Vec<_> =
        prefixes.filter(|prefix| prefix.join("lib").is_dir()).map(PathBuf::from).collect();
    let toolchains = TOOLCHAINS.split_whitespace().flat_map(named_by);
    let all = listed(FOR_BUILDS).chain(toolchains).chain(programs).chain(prefixes);
    all.filter(|path| path.is_absolute() && path.exists()).collect()
}

/// What a user's shell, desktop and git run unasked.
pub(super) fn startup_files() -> Vec<PathBuf> {
    let home = env::home_dir().and_then(|home| home.canonicalize().ok());
    home.iter().flat_map(|home| STARTUP.split_whitespace().map(|name| home.join(name))).collect()
}

/// Real paths, which need not exist.
pub(super) fn credentials() -> Vec<PathBuf> {
    let cargo = named_by("CARGO_HOME").into_iter();
    let cargo = cargo.flat_map(|home| [home.join("credentials"), home.join("credentials.toml")]);
    let all = listed(CREDENTIALS).chain(cargo).filter(|path| path.is_absolute());
    all.filter_map(|path| super::resolve(Path::new("/"), &path).ok()).collect()
}
