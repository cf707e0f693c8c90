# Stands before a package manager on PATH, and adds what its variables cannot say.
# Pinfold writes the policy above this: $ignore_scripts, $builds and $days, each empty when off.

set -f
name=${0##*/}

# Sets $real to the next program of this name on PATH, after $1 if that is given.
find_real() {
    skip_to=$1
    IFS=:
    for folder in $PATH; do
        real=${folder:-.}/$name
        if [ -n "$skip_to" ]; then
            [ "$real" = "$skip_to" ] && skip_to=
        elif [ -f "$real" ] && [ -x "$real" ] && ! [ "$real" -ef "$0" ]; then
            unset IFS
            export PINFOLD_SHIM="$$:$real"
            return
        fi
    done
    echo "$name: not installed (Pinfold's wrapper for it is on PATH all the same)" >&2
    exit 127
}

# A version manager's own shim may look along PATH again, and come back here.
case $PINFOLD_SHIM in
"$$":*/"$name") find_real "${PINFOLD_SHIM#*:}" && exec "$real" "$@" ;;
*) find_real ;;
esac

# Whether the subcommand in the arguments is one of the words in $1. A word after an option may be
# that option's value, and so it settles nothing unless it is known.
verb_in() {
    verbs=$1 may_be_value=
    shift
    for word; do
        case " $verbs " in *" $word "*) return 0 ;; esac
        case $word in
        -- | run | run-script | test | exec) return 1 ;;
        --*=*) may_be_value= ;;
        -* | workspace) may_be_value=yes ;;
        *) [ "$may_be_value" ] && may_be_value= || return 1 ;;
        esac
    done
    return 1
}

# Changes to the project that an install with these arguments filled. Fails if it filled none.
enter_project() {
    project=. previous=
    for word; do
        case $word in
        -g | --global | --dry-run | --package-lock-only | --lockfile-only) return 1 ;;
        --ignore-scripts) return 1 ;;
        --prefix=* | --dir=*) project=${word#*=} ;;
        esac
        case $previous in --prefix | --dir | -C) project=$word ;; esac
        previous=$word
    done
    cd "$project"
}
