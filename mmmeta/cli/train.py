"""Train a model, validate it, and write the work directory."""

from argparse import ArgumentParser, Namespace

from mmmeta.cli.arguments import add_data_flags, add_model_flags, flags_from, whole_number


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "config",
        metavar="CONFIG",
        help="a file, a work directory, a name from `mmmeta list`, or that of a stock config",
    )
    parser.add_argument(
        "--weights",
        metavar="NAME|PATH|none",
        help="initial weights of the backbone or the whole model (default: the backbone's from ImageNet)",
    )
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--iters", type=whole_number(1), metavar="N", help="length; the schedule stretches")
    length.add_argument(
        "--epochs", type=whole_number(1), metavar="N", help="the same, in passes over the data"
    )
    parser.add_argument("--resume", action="store_true", help="continue from the last checkpoint")
    add = parser.add_argument
    add(
        "--recipe",
        choices=["paper", "quick"],
        help="quick: a short schedule and slim heads, sized from the data",
    )
    add(
        "--accumulate",
        type=whole_number(1),
        metavar="N",
        help="batches for each update; the learning rate follows",
    )
    add("--save-every", type=whole_number(1), metavar="N", help="iterations between checkpoints")
    add("--tensorboard", action="store_true", help="also log for TensorBoard")
    add_data_flags(parser)
    add_model_flags(parser)


def run(args: Namespace) -> None:
    from mmmeta.cli.run_display import RunDisplay
    from mmmeta.training.run import train

    with RunDisplay() as display:
        display.show_result(train(args.config, flags_from(args), [display], display.say))
