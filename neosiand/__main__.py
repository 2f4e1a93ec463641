from neosiand.daemon.main import main

main()
