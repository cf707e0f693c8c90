is_berry_project() {
    folder=$PWD
    until [ -f "$folder/.yarnrc.yml" ]; do
        [ "$folder" ] || return 1
        folder=${folder%/*}
    done
}

# With no subcommand, Yarn installs.
is_bare() {
    [ "$1" = --cwd ] && [ $# -ge 2 ] && shift 2
    for word; do
        case $word in -v | --version | -h | --help | [!-]*) return 1 ;; esac
    done
}

# A Berry project must keep its own Yarn, since Yarn 1 would rewrite its lock file.
if [ "$ignore_scripts" ] && ! is_berry_project; then
    export YARN_IGNORE_PATH=1
fi

# Berry stops at a YARN_ variable that it does not know: the first is Yarn 1's, the second is new.
case $(unset YARN_IGNORE_SCRIPTS && "$real" --version) in
[01].* | "") exec "$real" "$@" ;;
[23].* | 4.[0-9].*) ;;
*) [ "$days" ] && export YARN_NPM_MINIMAL_AGE_GATE=$((days * 24 * 60)) ;;
esac
unset YARN_IGNORE_SCRIPTS

# Berry's enableScripts leaves workspaces alone, and gives way to the project's dependenciesMeta.
if [ "$ignore_scripts" ] && { is_bare "$@" || verb_in "install add up remove dedupe" "$@"; }; then
    exec "$real" "$@" --mode=skip-build
fi
exec "$real" "$@"
