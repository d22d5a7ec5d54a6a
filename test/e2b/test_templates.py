import uuid

import pytest
from e2b import BuildException, Sandbox, SandboxException, Template

pytestmark = [pytest.mark.newest, pytest.mark.copies]


@pytest.fixture
def name():
    made = "t-" + uuid.uuid4().hex
    yield made
    Sandbox.delete_snapshot(made)


def test_a_dockerfile_becomes_a_template(tmp_path, create, name):
    for path, text in {
        "src/a.py": "a",
        "src/deep/b.py": "b",
        "one.txt": "1",
        "two.txt": "2",
        "tool": "echo tool",
    }.items():
        (tmp_path / path).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / path).write_text(text)
    dockerfile = """FROM e2bdev/base
ENV PATH=/opt/tools:$PATH GREETING=hello
WORKDIR /app
COPY src lib
COPY *.txt ./
COPY --chown=user tool /opt/tools/renamed
RUN chmod +x /opt/tools/renamed && echo "$GREETING from $(id -un)" >made
"""
    lines = []
    recipe = Template(file_context_path=tmp_path).from_dockerfile(dockerfile)
    Template.build(recipe, name, memory_mb=512, on_build_logs=lambda entry: lines.append(entry.message))
    assert "WORKDIR /app" in lines
    assert Template.exists(name)

    made = create(name)
    said = made.commands.run("id -un; pwd; find . -type f | sort; cat made; renamed; stat -c %U /opt/tools/renamed lib")
    assert said.stdout.splitlines() == [
        *("user", "/app", "./lib/a.py", "./lib/deep/b.py", "./made", "./one.txt", "./two.txt"),
        *("hello from root", "tool", "user", "root"),
    ]
    assert made.get_info().memory_mb == 512


def test_steps_are_cached_and_tags_choose_a_build(create, name):
    def build(tag, last, **options):
        recipe = (
            Template()
            .from_base_image()
            .run_cmd(f"echo {name} $RANDOM$RANDOM$RANDOM >first")
            .run_cmd(f"echo {last} >second")
        )
        Template.build(recipe, f"{name}:{tag}", **options)
        return create(f"{name}:{tag}").commands.run("cat first second").stdout.splitlines()

    one, two, anew = build("one", "1"), build("two", "2"), build("anew", "2", skip_cache=True)
    assert one[0] == two[0] != anew[0]
    assert (one[1], two[1]) == ("1", "2")

    Template.assign_tags(f"{name}:one", ["default", "two"])
    Template.remove_tags(name, "anew")
    assert sorted(t.tag for t in Template.get_tags(name)) == ["default", "one", "two"]
    assert create(f"{name}:two").files.read("second") == "1\n"
    with pytest.raises(SandboxException, match="not found"):
        create(f"{name}:anew")


def test_a_start_command_runs_in_each_sandbox(create, name):
    recipe = (
        Template()
        .from_template("base")
        .set_start_cmd("echo $E2B_SANDBOX_ID >id; exec python3 -m http.server 8000", "curl -s localhost:8000")
    )
    Template.build(recipe, name)
    made = create(name)
    assert made.commands.run("curl -s localhost:8000/id").stdout == made.sandbox_id + "\n"
    made.pause(keep_memory=False)
    assert made.connect().commands.run("curl -s localhost:8000/id").stdout == made.sandbox_id + "\n"


def test_a_build_that_fails_says_why_and_leaves_no_template(name):
    with pytest.raises(BuildException, match="exit status 7"):
        Template.build(Template().from_base_image().run_cmd("exit 7"), name)
    with pytest.raises(BuildException, match="no such server"):
        Template.build(Template().from_base_image().set_start_cmd("echo no such server; exit 1", "false"), name)
    with pytest.raises(BuildException, match="server's machine"):
        Template.build(Template().from_image("tar:/etc/passwd"), name)
    assert not Template.exists(name)
