<alto><Layout><Page WIDTH="200" HEIGHT="100"><TextLine><String CONTENT="oat1" HPOS="5" VPOS="5" WIDTH="41" HEIGHT="15"/></TextLine></Page></Layout></alto>
