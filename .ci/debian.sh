# Debian's packages, unpacked into $work/ARCHITECTURE instead of being installed.

# apt_for ARCHITECTURE ARGUMENT...: an apt-get that keeps its lists in $work, and
# believes that nothing is installed.
apt_for() {
    local architecture=$1 state="$work/apt-$1"
    shift
    mkdir -p "$state/lists/partial" "$state/archives/partial"
    touch "$state/status"
    cat >"$state/settings" <<END
#clear APT::Architectures;
#clear APT::Update;
#clear DPkg;
APT::Architecture "$architecture";
APT::Architectures { "$architecture"; };
APT::Sandbox::User "$(id -un)";
Dir::Cache "$state";
Dir::Log "$state";
Dir::State "$state";
Dir::State::status "$state/status";
END
    apt-get -qq -c "$state/settings" "$@"
}

unpack_archives() {
    local package
    for package in "$work/apt-$1"/archives/*.deb; do
        dpkg -x "$package" "$work/$1"
    done
}

# unpack ARCHITECTURE PACKAGE...: the packages and all that they need.
unpack() {
    apt_for "$1" update
    apt_for "$1" install --download-only --no-install-recommends "${@:2}"
    unpack_archives "$1"
}
