from sumsq.cli import main

main(prog_name="sumsq")
