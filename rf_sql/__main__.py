from rf_sql.cli import main

main()
