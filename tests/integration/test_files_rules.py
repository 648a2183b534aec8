"""What a mount hides and protects, against a client that is not held back by a kernel."""

import errno
import os
import stat
import subprocess

import pytest

from harness.fuse import EXCHANGE, ROOT, SERVER, fails, populate, survey


def is_visible(client, path):
    directory, name = os.path.split(path)
    try:
        client.node(path)
    except FileNotFoundError:
        return False
    assert name in client.listing(directory)
    return True


def cannot_be_made(client, path, code):
    """Needs a file named `file`."""
    for operation, *arguments in [
            (client.create, path), (client.mkdir, path), (client.mknod, path, stat.S_IFREG),
            (client.symlink, "file", path), (client.link, "file", path),
            (client.rename, "file", path), (client.rename, "file", path, EXCHANGE),
            (client.rename, path, "other"), (client.unlink, path), (client.rmdir, path)]:
        fails(code, operation, *arguments)


@pytest.mark.parametrize("options, hidden, visible", [
    ("", ".env .env.local a/b/.env .ENV a/.Env.prod/x", "env .envrc a.env a/b/c"),
    ("--hide *.pem", ".env key.pem a/.b.PEM", "pem key.pem2"),
    ("--hide secrets/", "secrets/a b/secrets/c/d", "secrets2 b/c"),
    ("--hide ./top", "top", "a/top"),
    ("--hide a/*/key", "a/b/key", "a/key a/b/c/key b/a/b/key"),
    ("--hide a/**/key", "a/key a/b/c/key", "key b/a/key"),
    ("--unhide .env.example", ".env .env.local", ".env.example a/.env.example"),
    ("--unhide .env* --hide .env.prod", ".env.prod", ".env .env.local"),
])
def test_globs(serve, project, options, hidden, visible):
    paths = hidden.split() + visible.split()
    populate(project, dict.fromkeys(paths, ""))
    client = serve(*options.split())
    assert [path for path in paths if is_visible(client, path)] == visible.split()


@pytest.mark.parametrize("glob, cause", [
    ("/src/secret", "relative to the mounted directory"), ("../x", "cannot hold '..'"),
    ("", "names nothing"), ("./", "names nothing"),
], ids=lambda text: text[:12])
def test_a_glob_that_could_match_nothing_is_refused(project, glob, cause):
    result = subprocess.run([SERVER, "--directory", project, "--hide", glob], capture_output=True,
                            text=True)
    assert result.returncode == 1 and cause in result.stderr


def test_a_listing_leaves_out_any_number_of_hidden_names(serve, project):
    populate(project, {f".env.{number}": "" for number in range(500)})
    names = sorted(f"file-{number}" for number in range(300))
    populate(project, dict.fromkeys(names, ""))
    assert serve().listing(ROOT) == names


@pytest.mark.parametrize("name", [".env", ".env.absent", ".ENV", ".e\u200dnv", ".env "])
def test_a_hidden_name_cannot_be_made_or_replaced(serve, project, name):
    populate(project, {".env": "secret", "file": ""})
    before = survey(project)
    cannot_be_made(serve(), name, errno.EACCES)
    assert survey(project) == before


def test_a_hidden_file_stays_hidden_when_its_parents_are_renamed(serve, project):
    populate(project, {"a/b/.env": "secret"})
    client = serve()
    client.rename("a/b", "a/c")
    client.rename("a", "d")
    assert (project / "d/c/.env").exists() and not is_visible(client, "d/c/.env")
    fails(errno.ENOTEMPTY, client.rmdir, "d/c")


def test_a_directory_cannot_move_out_of_a_globs_way_or_into_it(serve, project):
    populate(project, {"config/prod/key": "secret", "other/prod/key": "planted", "free/.env": "",
                       "vendor/x": ""})
    client = serve("--hide", "config/*/key", "--unhide", "vendor")
    before = survey(project)
    for old, new, flags in [("config", "moved", 0), ("config/prod", "prod", 0),
                            ("other/prod", "config/new", 0), ("other", "config", EXCHANGE),
                            ("other/prod/key", "config", EXCHANGE), ("free", "vendor/free", 0)]:
        fails(errno.EACCES, client.rename, old, new, flags)
    fails(errno.EACCES, client.symlink, "../other/prod", "config/new")
    assert survey(project) == before
    client.rename("config/prod", "config/test")
    assert not is_visible(client, "config/test/key")


def test_a_file_that_the_host_renames_to_a_hidden_name_is_gone(serve, project):
    populate(project, {"file": "secret", "a/key": "secret"})
    client = serve("--hide", "b/key")
    nodes = client.node("file"), client.node("a/key")
    (project / "file").rename(project / ".env")
    (project / "a").rename(project / "b")
    client.node("b")
    for node in nodes:
        fails(errno.ESTALE, client.open, node)
        fails(errno.ESTALE, client.link, node, "copy")


def test_an_unhidden_file_can_be_saved_by_rename(serve, project):
    populate(project, {".env.example": "old", "new": "new"})
    serve("--unhide", ".env.example").rename("new", ".env.example")
    assert {path.name: path.read_text() for path in project.iterdir()} == {".env.example": "new"}


REPOSITORY = dict.fromkeys([
    "file", ".git/HEAD", ".git/config", ".git/hooks/pre-commit", ".git/refs/heads/config",
    ".git/modules/lib/deep/config", ".git/modules/lib/deep/hooks/post-merge", "lib/.git",
    ".git/worktrees/w/commondir", "nested/.git/config", "plain/config", "plain/hooks/x"], "text")


@pytest.mark.parametrize("path", [
    ".git/config", ".git/hooks/pre-commit", ".git/modules/lib/deep/config",
    ".git/modules/lib/deep/hooks/post-merge", ".git/worktrees/w/commondir", "nested/.git/config",
    "lib/.git"])
def test_what_git_would_run_can_be_read_and_not_changed(serve, project, path):
    populate(project, REPOSITORY)
    client, before = serve(), survey(project)
    assert client.contents(path) == b"text"
    for operation, *arguments in [(client.open, os.O_WRONLY), (client.open, os.O_TRUNC),
                                  (client.truncate,), (client.chmod, 0o777), (client.link, "new")]:
        fails(errno.EROFS, operation, path, *arguments)
    cannot_be_made(client, path, errno.EROFS)
    assert survey(project) == before


@pytest.mark.parametrize("path", [
    ".git", ".git/hooks", ".git/hooks/post-checkout", ".git/config.lock", ".git/config.worktree",
    ".git/commondir", "nested/.git/hooks", "plain/.git", "plain/.GIT", "plain/.git.",
    "plain/.g\u200cit", ".git/CONFIG", ".git/con\ufb01g", ".git/hoo\u212a\u017f"], ids=ascii)
def test_what_git_would_run_cannot_be_planted(serve, project, path):
    populate(project, REPOSITORY)
    before = survey(project)
    cannot_be_made(serve(), path, errno.EROFS)
    assert survey(project) == before


def test_a_submodules_directory_cannot_be_moved_or_linked_into_place(serve, project):
    populate(project, REPOSITORY)
    client = serve()
    client.symlink("../../plain", "link")
    before = survey(project)
    for old, new in [(".git/modules", "out"), (".git/modules/lib", ".git/lib"),
                     ("plain", ".git/modules/new"), ("link", ".git/modules/new")]:
        fails(errno.EACCES, client.rename, old, new)
    fails(errno.EACCES, client.symlink, "../../plain", ".git/modules/new")
    fails(errno.EACCES, client.link, "link", ".git/modules/new")
    assert survey(project) == before


def test_the_rest_of_a_repository_is_writable_and_a_moved_one_stays_protected(serve, project):
    populate(project, REPOSITORY)
    client = serve()
    for path in ".git/HEAD", ".git/refs/heads/config", "plain/config", "plain/hooks/x":
        client.create(path + ".lock")
        client.rename(path + ".lock", path)
    client.rename("nested", "plain/nested")
    fails(errno.EROFS, client.truncate, "plain/nested/.git/config")


def test_a_mount_of_a_git_directory_is_protected_too(serve, project):
    populate(project, REPOSITORY)
    client = serve(directory=project / ".git")
    fails(errno.EROFS, client.truncate, "config")
    fails(errno.EROFS, client.create, "hooks/new")
    client.truncate("HEAD")


def test_protection_can_be_lifted_and_added(serve, project):
    populate(project, REPOSITORY)
    client = serve("--unprotect", ".git/config", "--protect", "plain")
    client.create(".git/config.lock")
    client.rename(".git/config.lock", ".git/config")
    for path in ".git/hooks/pre-commit", "nested/.git/config", "plain/hooks/x":
        fails(errno.EROFS, client.truncate, path)

    client = serve("--unprotect", ".git")
    client.mkdir("plain/.git")
    client.create("plain/.git/config")
    client.truncate(".git/hooks/pre-commit")
