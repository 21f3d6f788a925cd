from coalray.cli.main import main

main()
