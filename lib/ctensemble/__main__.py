from ctensemble.cli import main

main()
