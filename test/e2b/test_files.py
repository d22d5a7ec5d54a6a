import io
import os

import httpx
import pytest
from e2b import FilesystemEventType, FileType, InvalidArgumentException, NotFoundException


def test_a_file_there_and_back(box):
    written = box.files.write("notes/é b.txt", "text\n")
    assert (written.name, written.path, written.type) == ("é b.txt", "/home/user/notes/é b.txt", FileType.FILE)
    assert box.files.read("~/notes/é b.txt") == "text\n"
    content = os.urandom(5_000_000)
    box.files.write("/tmp/large", io.BytesIO(content))
    assert box.files.read("/tmp/large", format="bytes") == content
    assert b"".join(box.files.read("/tmp/large", format="stream")) == content
    box.files.write("/tmp/large", "")
    assert box.files.read("/tmp/large") == ""


def test_several_at_once(box):
    written = box.files.write_files([{"path": "/tmp/many/a/1", "data": "one"}, {"path": "many/2", "data": b"two"}])
    assert [w.path for w in written] == ["/tmp/many/a/1", "/home/user/many/2"]
    assert box.commands.run("cat /tmp/many/a/1 many/2").stdout == "onetwo"


@pytest.mark.newest
def test_gzip(box):
    box.files.write("/tmp/packed", "x" * 100_000, gzip=True)
    assert box.files.read("/tmp/packed", gzip=True) == "x" * 100_000


def test_the_account_owns_what_root_writes_for_it(box):
    box.files.write("/opt/made/for/user", "1")
    box.files.write("/root/secret", "2", user="root")
    assert box.commands.run("stat -c %U /opt /opt/made /opt/made/for/user").stdout.split() == ["root", "user", "user"]
    assert box.files.read("/root/secret") == "2"


def test_a_link_is_written_through(box):
    box.commands.run("mkdir links && cd links && echo old >real && ln -s real link")
    box.files.write("links/link", "new")
    assert box.files.read("links/real") == "new"
    assert box.files.get_info("links/link").symlink_target == "/home/user/links/real"


def test_a_tree(box):
    assert box.files.make_dir("/tmp/tree/a/deep")
    assert not box.files.make_dir("/tmp/tree/a")
    box.files.write("/tmp/tree/a.txt", "12345")
    assert [e.path for e in box.files.list("/tmp/tree")] == ["/tmp/tree/a", "/tmp/tree/a.txt"]
    assert [e.name for e in box.files.list("/tmp/tree", depth=2)] == ["a", "deep", "a.txt"]
    info = box.files.get_info("/tmp/tree/a.txt")
    assert (info.type, info.size, info.mode, info.permissions, info.owner, info.group) == (
        FileType.FILE,
        5,
        0o644,
        "-rw-r--r--",
        "user",
        "user",
    )
    assert box.files.rename("/tmp/tree/a", "/tmp/tree/new/b").type == FileType.DIR
    assert box.files.exists("/tmp/tree/new/b/deep")
    box.files.remove("/tmp/tree")
    box.files.remove("/tmp/tree")
    assert not box.files.exists("/tmp/tree")


def test_a_long_listing(box):
    box.commands.run("mkdir /tmp/long && cd /tmp/long && touch $(seq 6000)")
    assert len({e.name for e in box.files.list("/tmp/long")}) == 6000


def test_what_is_not_there_or_of_another_kind(box):
    for call in (
        box.files.read,
        box.files.get_info,
        box.files.list,
        box.files.watch_dir,
        lambda path: box.files.rename(path, "b"),
    ):
        with pytest.raises(NotFoundException):
            call("/absent")
    for call in box.files.read, lambda path: box.files.write(path, ""):
        with pytest.raises(InvalidArgumentException, match="is a directory"):
            call("/etc")
    for call in box.files.list, box.files.make_dir, box.files.watch_dir:
        with pytest.raises(InvalidArgumentException):
            call("/etc/passwd")


def test_a_watch(box):
    box.files.make_dir("/tmp/watched/below")
    watch = box.files.watch_dir("/tmp/watched", recursive=True)
    seen = []

    def wait_for(kind):
        while ("below/a", kind) not in seen:
            seen.extend((e.name, e.type) for e in watch.get_new_events())

    box.files.write("/tmp/watched/below/a", "1")
    wait_for(FilesystemEventType.WRITE)
    box.files.remove("/tmp/watched/below/a")
    wait_for(FilesystemEventType.REMOVE)
    watch.stop()
    assert {name for name, _ in seen} == {"below/a"}


def test_signed_urls(box, create):
    other = create()
    assert (
        httpx.post(
            box.upload_url("/tmp/signed", use_signature_expiration=600), files={"file": b"0123456789"}
        ).status_code
        == 200
    )
    url = box.download_url("/tmp/signed")
    assert httpx.get(url).content == b"0123456789"
    assert httpx.get(url, headers={"Range": "bytes=2-4"}).content == b"234"
    assert httpx.get(other.download_url("/tmp/signed")).status_code == 404
    assert httpx.get(url.replace("signed", "other")).status_code == 401
    assert httpx.post(url, files={"file": b""}).status_code == 401
    late = httpx.get(box.download_url("/tmp/signed", use_signature_expiration=-10))
    assert late.json() == {"code": 401, "message": "signature is already expired"}
