# shellcheck shell=sh disable=SC3028,SC3040,SC3041,SC3013,SC3044,SC3045,SC3047,SC3049 # what only bash has is used only there
[ -z "${BASH_VERSION-}" ] || { set +o history +H; unset HISTFILE; }
# BusyBox takes a read that a signal has interrupted for the end of its input.
[ -n "${BASH_VERSION-}" ] || set -o ignoreeof

# A shell ignores SIGINT if its child did not die of it, or if a command has trapped it.
__spaces_unwind() { command trap - INT URG; command kill -INT $$; }

# TAG STATUS: tags the next processes, and sets $? as the last command left it.
__spaces_begin() { command ulimit -S -m "$1"; command trap '\__spaces_unwind' URG; return "$2"; }

# NUMBER: reports the exit status and then the exported variables, between two NULs, which no variable can hold.
__spaces_end() {
	command printf '\0%s\n' "$1 ${__spaces_failed:-$?}" >&0; command export -p >&0; command printf '\0' >&0
	command unset __spaces_failed; command trap - URG
}

# STATUS: ends the command as exit would end the shell. A subshell does end.
__spaces_exit() {
	[ "$BASHPID" = $$ ] || command exit "$1"
	(command exit "$1") && __spaces_failed=0 || __spaces_failed=$?
	\__spaces_unwind
}

# NAME: prints what bash passes on to that program, besides its directory and variables. Not the tag, which is -m.
__spaces_settings() {
	command type -t "$1"; command umask; command ulimit -S -c -d -f -l -n -s -t -u -v; command declare -Fx
	command trap -p HUP INT QUIT PIPE ALRM TERM CHLD USR1 USR2 DEBUG ERR; command echo "$-" /proc/self/fd/[3-9]
	[ . -ef "$PWD" ] || command echo moved
}

# NAME: prints y if that is a program, and would get the settings that the shell began with.
# It uses case, since bash hides the ERR trap within a condition.
__spaces_unchanged() { case $(\__spaces_settings "$1") in "$__spaces_initial") command printf y;; esac; }

# Under set -e a failure ends the command, and not the shell.
if [ -n "${BASH_VERSION-}" ]; then
	set -E
	trap '{ case $-:$BASHPID in *e*:$$) __spaces_failed=$?; \__spaces_unwind;; esac; } 2>/dev/null' ERR
	__spaces_initial=$(\__spaces_settings "$BASH")
fi
