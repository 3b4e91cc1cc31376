from parityfuzz.cli import main

main()
