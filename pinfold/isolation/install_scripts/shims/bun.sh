# Only recent versions of Bun read npm_config_ignore_scripts.
if verb_in "install i add a ci update remove rm link" "$@"; then
    set -- ${ignore_scripts:+--ignore-scripts} ${days:+--minimum-release-age=$((days * 86400))} "$@"
fi
exec "$real" "$@"
