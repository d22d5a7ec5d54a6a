#!/bin/sh
# Runs in the workspace, whose files have the user's changes already, and brings its Git up to the user's.
# Stdin is a pack of the user's new objects.
old=$1 old_branch=$2 new=$3 new_branch=$4

git() { command git -c core.hooksPath=/dev/null -c core.fsmonitor= "$@"; }
is_ancestor() { git merge-base --is-ancestor "$1" "$2" 2>/dev/null; }

git index-pack --stdin >/dev/null
for state in MERGE_HEAD rebase-merge rebase-apply; do
	if [ -e "$(git rev-parse --git-path "$state")" ]; then
		echo "a merge or a rebase is under way there" >&2
		exit 1
	fi
done
here=$(git rev-parse -q --verify HEAD || true)
branch=$(git symbolic-ref -q HEAD || echo HEAD)

# merge prints a commit with both sides' changes. A file that both have changed is taken as the workspace has it.
merge() (
	GIT_INDEX_FILE=$(git rev-parse --git-path index).merge
	export GIT_INDEX_FILE
	trap 'rm -f "$GIT_INDEX_FILE"' EXIT
	if ! git var GIT_COMMITTER_IDENT >/dev/null 2>&1; then
		export GIT_AUTHOR_NAME=a13n-sandbox GIT_AUTHOR_EMAIL=sandbox@localhost GIT_COMMITTER_NAME=a13n-sandbox GIT_COMMITTER_EMAIL=sandbox@localhost
	fi
	rm -f "$GIT_INDEX_FILE" &&
		git read-tree -m -i --aggressive "${old:-$(git mktree </dev/null)}" "$here" "$new" &&
		git diff-files -z --name-only --diff-filter=U | git update-index -z --add --remove --replace --stdin &&
		tree=$(git write-tree) &&
		git commit-tree --no-gpg-sign -p "$here" -p "$new" -m "Merge the commits that were made outside the sandbox" "$tree"
)

if [ -z "$here" ] || [ "$here" = "$old" ] || is_ancestor "$here" "$new"; then
	next=$new
elif is_ancestor "$new" "$here" && is_ancestor "$old" "$new"; then
	next=$here
else
	next=$(merge)
fi

if [ "$branch" != "$old_branch" ] && [ -n "$old" ]; then
	# The sandbox is on a branch of its own, and stays there. The user's moves too, unless it has commits from here.
	git update-ref -m "made outside the sandbox" HEAD "$next"
	if [ "$new_branch" != HEAD ] && [ "$new_branch" != "$branch" ]; then
		theirs=$(git rev-parse -q --verify "$new_branch" || echo "$old")
		if [ "$theirs" = "$old" ] || is_ancestor "$theirs" "$new"; then
			git update-ref -m "made outside the sandbox" "$new_branch" "$new"
		fi
	fi
elif [ "$new_branch" = HEAD ]; then
	git update-ref -m "made outside the sandbox" --no-deref HEAD "$next"
else
	git update-ref -m "made outside the sandbox" "$new_branch" "$next"
	git symbolic-ref HEAD "$new_branch"
fi
git reset -q
