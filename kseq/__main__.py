from kseq.cli import main

main()
