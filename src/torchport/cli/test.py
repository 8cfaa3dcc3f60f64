"""test a folder of wheels on a machine, or on an emulation of it"""

import argparse

import torchport
from torchport.cli import display
from torchport.cli import options as shared


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR")
    parser.add_argument("--target", required=True, metavar="TARGET", help=shared.TARGET_HELP)
    shared.add_target_options(parser)
    shared.add_root(parser)
    parser.add_argument("--on", metavar="ssh://HOST", help="test on the real machine")
    shared.add_mirror_options(parser)
    shared.add_consent(parser)
    shared.add_jobs(parser)
    shared.add_json(parser)


def execute(options: argparse.Namespace) -> int:
    tests = torchport.test(
        options.folder,
        options.target,
        on=options.on,
        jobs=options.jobs,
        root=options.root,
        allow_unisolated=shared.consent(options),
        on_event=display.plain_lines(),
        **shared.target_options(options),
        **shared.mirror_options(options),
    )
    (display.print_json if options.json else display.print_tests)(tests)
    return int(tests.failed > 0)
