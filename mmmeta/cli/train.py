"""Train a model, validate it, and write the work directory."""

from argparse import ArgumentParser, Namespace

from mmmeta.cli.arguments import add_data_flags, add_model_flags, flags_from, number, whole_number


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "config",
        nargs="?",
        metavar="CONFIG",
        help="a file, a work directory, a name from `mmmeta list`, or that of a stock config "
        "(default: chosen from --data)",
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
    length.add_argument(
        "--minutes", type=number(0.01, 1e6), metavar="N", help="the same, as the time to fill here"
    )
    parser.add_argument(
        "--patience", type=whole_number(1), metavar="N", help="stop after N validations with no better score"
    )
    parser.add_argument("--resume", action="store_true", help="continue from the last checkpoint")
    add = parser.add_argument
    add(
        "--recipe",
        choices=["best", "paper", "quick"],
        help="best: chosen from the data (the default with no CONFIG); paper: the config as it is; quick: "
        "that, slim and short",
    )
    add(
        "--augment",
        nargs="+",
        choices=["flip", "vflip", "scale", "colour", "none"],
        help="the best recipe's augmentation (default: flip, scale, and vflip if the images have no way up)",
    )
    add(
        "--accumulate",
        type=whole_number(1),
        metavar="N",
        help="batches for each update; the learning rate follows",
    )
    add("--save-every", type=whole_number(1), metavar="N", help="iterations between checkpoints")
    add(
        "--track",
        action="append",
        choices=["wandb", "mlflow", "tensorboard"],
        help="also log to this tracker",
    )
    add("--tensorboard", action="store_true", help="the same as --track tensorboard")
    add_data_flags(parser)
    add_model_flags(parser)


def run(args: Namespace) -> None:
    from mmmeta.cli.run_display import RunDisplay
    from mmmeta.training.run import train

    with RunDisplay() as display:
        display.show_result(train(args.config, flags_from(args), [display], display.say))
