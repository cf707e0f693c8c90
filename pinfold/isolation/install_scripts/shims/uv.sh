# uv counts the cut-off as part of the lock file, and would call one that has none out of date.
case " $* " in
*" --locked "*) grep -qs '^exclude-newer' uv.lock || unset UV_EXCLUDE_NEWER ;;
esac
exec "$real" "$@"
