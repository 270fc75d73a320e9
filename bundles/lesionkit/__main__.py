from lesionkit.cli import main

main()
