"""`python -m layerbook`, for where the command is not on the path."""

from layerbook.cli import main

if __name__ == "__main__":
    main(prog_name="layerbook")
