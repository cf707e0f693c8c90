[ "$ignore_scripts" ] || exec "$real" "$@"
installs="install i in add ci clean-install update up upgrade dedupe link ln"
verb_in "$installs uninstall un remove rm rebuild rb prune audit pack" "$@" || exec "$real" "$@"

# npm 10 runs `prepare` of folder and git dependencies despite ignore-scripts. `true` runs nothing.
"$real" --script-shell=true "$@" || exit
if [ "$builds" ] && verb_in "$installs rebuild rb" "$@" && enter_project "$@"; then
    exec "$real" rebuild --ignore-scripts=false $builds >&2
fi
