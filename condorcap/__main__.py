from condorcap.cli.main import main

main()
