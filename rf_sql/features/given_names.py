"""Common given names in several languages. A column with many of them holds people."""

_NAMES = """
    aaron abdul adam adrian ahmed aisha alan albert alberto alejandro alex alexander alexandra
    ali alice alicia amanda amelia amir amit amy ana anders andre andrea andreas andrew angela
    anil ann anna anne anthony antonio arjun arthur ashley ayesha barbara ben benjamin beth
    betty bob brandon brenda brian bruce bruno camille carl carla carlos carmen carol caroline
    catherine charles chen chloe chris christian christina christine christopher claire clara
    claudia craig cynthia dan daniel daniela dave david deborah deepak dennis diana diane diego
    dmitri donald donna dorothy douglas edward elena elizabeth ella ellen emily emma eric erik
    erin ethan eva eve fatima felix fernando fiona francesca francisco frank fred gabriel gary
    george giovanni giulia giuseppe grace gregory hannah hans harry hassan heather heidi helen
    henry hiroshi hugo ian ibrahim igor ines ingrid irina isabel isabella ivan jack jacob james
    jan jane janet jason javier jean jeffrey jennifer jeremy jerry jessica jim joan joao joe
    johann john jonathan jorge jose joseph joshua juan judith judy julia julie justin karen karl
    kate katherine kathleen keith kelly kenji kenneth kevin kimberly kofi kyle larry lars laura
    lauren leo liam lily linda lisa lucas lucia lucy luis lukas manuel marco margaret maria
    marie mario mark marta martha martin mary matteo matthew megan mehmet mei melissa mia
    michael michelle miguel mike mohamed mohammed muhammad nancy natalia nathan nicholas nicole
    nina noah olga oliver olivia omar oscar pablo pamela patricia patrick paul paula pedro peter
    philip pierre piotr priya rachel rahul raj ravi raymond rebecca ricardo richard robert
    roberto roger ronald rosa ruth ryan sam samantha samuel sandra sanjay sara sarah scott sean
    sergei sharon shirley simon sofia sophia sophie stefan stephanie stephen steve steven susan
    sven tanya teresa thomas tim timothy tina tom tyler victor vikram walter wei wendy william
    yuki yusuf zoe
"""
GIVEN_NAMES = frozenset(_NAMES.split())
