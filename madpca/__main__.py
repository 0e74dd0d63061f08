from madpca.cli import main

main()
