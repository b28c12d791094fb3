"""What helps with typing a command: the examples in its `--help`, and the flag for completion."""

import argparse
import sys
import textwrap

# By command: its arguments, and what they do. Each line has to fit 80 columns.
EXAMPLES = {
    "build": {
        "": "Build every cell that is not up to date",
        "cu130 --jobs 4": "Build one target, four files at a time",
    },
    "test": {"'cu130-*'": "On a machine with a GPU, check wheels that were built elsewhere"},
    "dev": {
        "cpu -- pytest tests": "Recompile what was edited, then run the tests",
        "cpu": "The same, then open a shell",
    },
    "doctor": {"cu130": "See whether this machine can build a target"},
    "clean": {
        "--dry-run": "Show the sizes",
        "--keep-cache": "Remove this project's work folders and logs",
    },
    "init": {
        "": "Write torchwheel.toml and noxfile.py, or in an empty folder a project",
        "--github": "Add a GitHub workflow",
    },
    "audit": {
        "dist/*.whl": "Check wheels against the torch releases that they allow",
        "dist/*.whl --torch 2.10.0+cu126": "Check them against one torch build",
    },
    "list": {
        "": "Show every cell",
        "--github --max-jobs 8": "Print a matrix for GitHub Actions",
    },
    "lock": {"": "Write the locks that `torchwheel build --locked` installs from"},
    "check": {"": "Compare every pin in the repository with the configuration"},
    "bump": {
        "2.14.1 --dry-run": "Show what moving to a release would change",
        "2.14.1 --add": "Build for that release as well",
    },
    "index": {"../wheels": "Start an index in that folder, or add to it"},
    "release": {
        "": "Build and check all that is to be published",
        "cu130-torch2.13.0-cp312 --build-tag 1": "Replace one published wheel",
    },
    "publish": {
        "--dry-run": "List what would be sent to PyPI",
        "--publish-url https://pypi.example.org/": "Upload to your own server",
    },
}


def examples_of(command: str) -> str:
    return "\n\n".join(
        f"# {purpose}\ntorchwheel {command} {arguments}".rstrip()
        for arguments, purpose in EXAMPLES[command].items()
    )


def add_examples(parser: argparse.ArgumentParser, command: str) -> None:
    parser.formatter_class = argparse.RawDescriptionHelpFormatter  # which then wraps neither
    parser.description = textwrap.fill(parser.description or "", 78)
    parser.epilog = "examples:\n" + textwrap.indent(examples_of(command), "  ")


def add_completion(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--completion",
        action=_PrintCompletion,
        choices=("bash", "zsh", "fish"),
        metavar="SHELL",
        help="print the script that makes Tab work in bash, zsh or fish",
    )


class _PrintCompletion(argparse.Action):
    def __call__(
        self, parser: argparse.ArgumentParser, _: object, shell: object, _flag: object = None
    ) -> None:
        from torchwheel.cli.completion import script_for

        sys.stdout.write(script_for(str(shell)))
        parser.exit()
