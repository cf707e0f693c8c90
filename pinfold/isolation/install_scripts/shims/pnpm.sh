# In pnpm 10 the project's own settings beat variables, and only flags beat those.
flags=
[ "$ignore_scripts" ] && flags="--config.ignore-scripts=true --config.ignore-pnpmfile=true"
[ "$days" ] && flags="$flags --config.minimum-release-age=$((days * 24 * 60))"

installs="install i add ci update up upgrade dedupe rebuild rb"
[ "$builds" ] && verb_in "$installs" "$@" || exec "$real" $flags "$@"

"$real" $flags "$@" || exit
if enter_project "$@"; then
    [ -f pnpm-workspace.yaml ] && flags="$flags --recursive --include-workspace-root"
    exec "$real" $flags --config.ignore-scripts=false --config.dangerously-allow-all-builds=true \
        rebuild $builds >&2
fi
