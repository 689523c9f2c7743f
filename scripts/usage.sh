# Sourced by the scripts that take no flags. It answers one with the script's opening comment.

usage() { sed -n '1d; /^#/!q; s/^# \?//p' "$0"; }

for argument; do
    case $argument in
    -h | --help)
        usage
        exit
        ;;
    -*)
        echo "There is no flag $argument." >&2
        usage >&2
        exit 2
        ;;
    esac
done
