from anchorlens.cli import program

program()
