from sixnd.cli.main import main

main()
