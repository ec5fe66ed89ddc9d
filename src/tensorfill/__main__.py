from tensorfill._cli.main import main

raise SystemExit(main())
